"""The fields of DeviceClasses, ResourceSlices, ResourceClaims and their templates."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    StrictInt,
    model_validator,
)

from reconciler.model.quantities import Resources, parse_quantity
from reconciler.service.state_fields.base import Name, Part, StateObject


class _Cel(Part):
    expression: str


class _Selector(Part):
    cel: _Cel


class _ClassSpec(Part):
    selectors: list[_Selector] | None = None
    extended_resource_name: str | None = None


class DeviceClassObject(StateObject):
    spec: _ClassSpec | None = None


class _Amount(Part):
    value: Annotated[str | int | float, AfterValidator(parse_quantity)]


class _CounterSet(Part):
    name: str
    counters: dict[str, _Amount] | None = None


class _Consumption(Part):
    counter_set: str
    counters: dict[str, _Amount] | None = None


class _Device(Part):
    name: Name
    node_name: str | None = None
    attributes: dict[str, dict[str, Any]] | None = None
    capacity: dict[str, _Amount] | None = None
    taints: list[dict[str, str | None]] | None = None
    consumes_counters: list[_Consumption] | None = None


class _Pool(Part):
    name: Name
    generation: StrictInt = 0
    resource_slice_count: StrictInt = 1


class _SliceSpec(Part):
    driver: Name
    pool: _Pool
    node_name: str | None = None
    devices: list[_Device] | None = None
    shared_counters: list[_CounterSet] | None = None


class ResourceSliceObject(StateObject):
    spec: _SliceSpec


class _Capacity(Part):
    requests: Resources | None = None


class _DevicesAsked(Part):
    device_class_name: Name
    selectors: list[_Selector] | None = None
    allocation_mode: Literal["ExactCount", "All"] | None = None
    count: StrictInt | None = None
    capacity: _Capacity | None = None


class _DeviceRequest(Part):
    exactly: _DevicesAsked | None = None
    first_available: list[_DevicesAsked] | None = None

    @model_validator(mode="after")
    def _asks(self) -> Self:
        if not (self.exactly or self.first_available):
            raise ValueError("a request needs exactly or firstAvailable")
        return self


class _DeviceConstraint(Part):
    requests: list[str] | None = None


class _DeviceRequests(Part):
    requests: list[_DeviceRequest] | None = None
    constraints: list[_DeviceConstraint] | None = None


class _ClaimSpec(Part):
    devices: _DeviceRequests | None = None


class _Result(Part):
    driver: str
    pool: str
    device: str


class _Results(Part):
    results: list[_Result] | None = None


class _Allocation(Part):
    devices: _Results | None = None


class _Consumer(Part):
    resource: str = ""
    name: str


class _ClaimStatus(Part):
    allocation: _Allocation | None = None
    reserved_for: list[_Consumer] | None = None


class ResourceClaimObject(StateObject):
    spec: _ClaimSpec | None = None
    status: _ClaimStatus | None = None


class _ClaimTemplateSpec(Part):
    spec: _ClaimSpec


class ClaimTemplateObject(StateObject):
    spec: _ClaimTemplateSpec
