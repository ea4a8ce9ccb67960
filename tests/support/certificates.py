"""Certificate authorities for servers on loopback, and a way to check certificates as Python 3.13 does."""

import ipaddress
import ssl
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


def pem_of(key):
    encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(encoding, form, serialization.NoEncryption()).decode()


class Authority:
    """An authority whose certificate is at `path`. Like those of older clusters, it has no key identifier."""

    def __init__(self, folder, name="authority"):
        self._folder, self._name, self._key = folder, name, ec.generate_private_key(ec.SECP256R1())
        self.path = folder / f"{name}.crt"
        self.path.write_text(self._sign(name, self._key, x509.BasicConstraints(ca=True, path_length=None)))

    def issue(self, name):
        """A certificate for a name and for 127.0.0.1, and its key, both as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.DNSName(name), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        return self._sign(name, key, names), pem_of(key)

    def server_context(self, name="localhost"):
        path = self._folder / f"{self._name}-{name}.pem"
        path.write_text("".join(self.issue(name)))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return context

    def _sign(self, name, key, extension):
        now, day = datetime.now(UTC), timedelta(days=1)
        issuer, subject = (x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, each)]) for each in (self._name, name))
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        builder = (
            builder.not_valid_before(now - day).not_valid_after(now + day).add_extension(extension, critical=False)
        )
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def check_strictly(monkeypatch):
    """Makes the default contexts of Python and of urllib3 strict, which they are by themselves from Python 3.13."""

    def strict(*arguments, default=ssl.create_default_context, **options):
        context = default(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    monkeypatch.setattr("urllib3.util.ssl_.sys", SimpleNamespace(**vars(sys) | {"version_info": (3, 13, 0)}))
