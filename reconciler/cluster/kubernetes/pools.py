"""Makes connection pools that check certificates and choose a proxy as kubectl does.

Python's own rules differ: from 3.13 it refuses the authorities of older EKS and GKE clusters, it sends requests for
loopback to a proxy, and it reads `NO_PROXY` in another way. A kubeconfig that works for kubectl has to work here.
"""

import ipaddress
import os
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from urllib3 import PoolManager, ProxyManager, make_headers
from urllib3.exceptions import LocationParseError
from urllib3.util import Url, create_urllib3_context, parse_url

from reconciler.model.errors import UsageError

_CONNECTIONS = 400
"""The most that are open at once, as a rule: the watches, the writers and the logs that are followed."""
_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
"""The schemes that a proxy may have, with their default ports."""


def tls_context(authority: str | bytes | None, *, verify: bool = True) -> ssl.SSLContext:
    """Returns a context that trusts an authority, given as a path or as PEM. Without one it trusts the system's."""
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if verify else ssl.CERT_NONE)
    # The strict mode asks for extensions, such as key identifiers, that add nothing to the check of chain and name.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Any certificate that is given is trusted, also one that is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if isinstance(authority, bytes):
        context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    elif authority:
        context.load_verify_locations(authority)
    elif verify:
        context.load_default_certs()
    return context


def proxy_for(url: str, stated: str = "") -> Url | None:
    """Returns the proxy for a URL. One that the kubeconfig has `stated` is used whatever the environment says."""
    if stated:
        return _parse_proxy(stated, "The kubeconfig's proxy-url")
    target = parse_url(url)
    scheme = target.scheme or "http"
    variable = f"{scheme.upper()}_PROXY"
    address = _from_environment(variable)
    if not address or _is_direct((target.host or "").strip("[]"), target.port or _PORTS.get(scheme, 0)):
        return None
    return _parse_proxy(address, variable)


def open_pool(context: ssl.SSLContext, proxy: Url | None, server_name: str | None = None) -> PoolManager:
    """Returns a pool whose connections go through the proxy, if there is one."""
    options: dict[str, Any] = {"ssl_context": context, "cert_reqs": context.verify_mode, "maxsize": _CONNECTIONS}
    if server_name:
        options["server_hostname"] = server_name
    if proxy is None:
        return PoolManager(**options)
    if proxy.scheme in ("socks5", "socks5h"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # The proxy looks up the server's name, which is often known only on its side.
        return SOCKSProxyManager(proxy._replace(scheme="socks5h").url, **options)
    # urllib3 encodes the credentials as Latin-1, so decoding them the same way keeps their bytes.
    headers = make_headers(proxy_basic_auth=unquote(proxy.auth or "", "latin-1"))
    if proxy.scheme == "https":
        options["proxy_ssl_context"] = _context_for_proxy(context)
    return ProxyManager(proxy._replace(auth=None).url, proxy_headers=headers, **options)


def _context_for_proxy(server: ssl.SSLContext) -> ssl.SSLContext:
    """Returns a context that trusts the system's authorities and the server's, and holds no client certificate."""
    context = tls_context(None, verify=server.verify_mode != ssl.CERT_NONE)
    for certificate in server.get_ca_certs(binary_form=True):
        context.load_verify_locations(cadata=certificate)
    return context


def _from_environment(variable: str) -> str:
    return (os.environ.get(variable) or os.environ.get(variable.lower(), "")).strip()


def _parse_proxy(address: str, origin: str) -> Url:
    """Returns a proxy's URL, with its port. The error does not quote the address, which may hold a password."""
    with suppress(LocationParseError):
        proxy = parse_url(address if "://" in address else f"http://{address}")
        if proxy.scheme in _PORTS and proxy.host and "@" not in f"{proxy.path}{proxy.query}{proxy.fragment}":
            return Url(proxy.scheme, proxy.auth, proxy.host, proxy.port or _PORTS[proxy.scheme])
    raise UsageError(
        f"{origin} is not the URL of a proxy. Write it as http://, https:// or socks5://HOST:PORT, "
        "with any password percent-encoded."
    )


def _is_direct(host: str, port: int) -> bool:
    """True if a host is on loopback, or if `NO_PROXY` covers it."""
    entries = ["localhost", "127.0.0.0/8", "::1", *_from_environment("NO_PROXY").lower().split(",")]
    return any(_covers(entry.strip(), host, port) for entry in entries)


def _covers(entry: str, host: str, port: int) -> bool:
    """True if one entry of `NO_PROXY` stands for this host and port.

    A name stands for its subdomains too, and with a leading `.` or `*.` for those alone.
    """
    if entry == "*":
        return True
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, stated_port = entry.rpartition(":")
        if stated_port != str(port):
            return False
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))
