"""The settings that every target has: its mesh, its routers and what each event costs."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

MAX_SIDE = 4096
MAX_CYCLES = 100_000_000

Cycles = Annotated[int, Field(ge=1, le=MAX_CYCLES)]
RoutingRule = Literal["auto", "xy", "yx", "west-first", "north-last", "up-down", "shortest"]


class Settings(BaseModel):
    """A table of a target's TOML file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    file_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that name a file which a compile reads. A sweep sends those files to its workers."""

    @field_validator("*")
    @classmethod
    def _fits_an_array(cls, value: object) -> object:
        if isinstance(value, int) and abs(value) >= 2**63:
            raise ValueError("a whole number must lie under 2^63")
        return value


class MeshSettings(Settings):
    width: int | None = Field(None, ge=1, le=MAX_SIDE, description="routers across; unset, the mesh grows to fit")
    height: int | None = Field(None, ge=1, le=MAX_SIDE, description="routers up; unset, the mesh grows to fit")
    cores_per_router: int = Field(1, ge=1, le=32)
    chip: tuple[PositiveInt, PositiveInt] | None = Field(None, description="routers of one chip, across and up")
    dead_routers: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = Field((), description="[x, y] each")
    dead_cores: tuple[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt], ...] = Field(
        (), description="[x, y, core] each"
    )
    dead_links: tuple[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt], ...] = Field(
        (), description="[x, y, direction] each, anticlockwise from east = 0"
    )


class NocSettings(Settings):
    """With nothing in its way, a packet of h hops takes (h + 1) × router_cycles, plus its links."""

    buffer_flits: int = Field(8, ge=1, le=1024, description="depth of each input buffer; a packet is one flit")
    virtual_channels: int | None = Field(
        None, ge=1, le=16, description="buffers at each input; unset, one for each class that the routes use"
    )
    core_queue: int | None = Field(None, ge=1, le=65536, description="packets that wait at a core; unset, buffer_flits")
    cycle_ns: PositiveFloat = 1.0
    router_cycles: Cycles = 2
    link_cycles: Cycles = Field(1, description="along x, and along y unless link_y_cycles is set")
    link_y_cycles: Cycles | None = None
    chip_link_cycles: int = Field(0, ge=0, le=MAX_CYCLES, description="added on a link between chips")
    link_interval: Cycles = Field(1, description="cycles from one packet to the next on a link")
    chip_link_interval: Cycles | None = Field(None, description="the same between chips; unset, link_interval")
    drop_cycles: Cycles | None = Field(None, description="a router drops a packet blocked this long; unset, never")
    tick_ns: PositiveFloat | None = Field(None, description="length of a fixed tick; unset, a barrier ends each step")
    barrier_ns: NonNegativeFloat = 0.0


class CostSettings(Settings):
    """A packet of h hops costs packet_pj + (h + 1) × switch_pj, plus its links.

    A price that is left unset is unknown. It adds nothing, and reports list its term as not counted. A price of 0 says
    that the event is free, or that another price includes it.
    """

    delivery: Literal["core", "tree", "synapse"] = Field(
        "core", description="a spike is one packet for each destination core, one multicast tree, or one per synapse"
    )
    local_packets: bool = Field(False, description="whether delivery within a core is a packet too")
    packet_pj: NonNegativeFloat = 0.0
    switch_pj: NonNegativeFloat = 0.0
    link_pj: NonNegativeFloat = Field(0.0, description="along x, and along y unless link_y_pj is set")
    link_y_pj: NonNegativeFloat | None = None
    chip_link_pj: NonNegativeFloat = Field(0.0, description="added on a link between chips")
    synapse_pj: NonNegativeFloat = 0.0
    neuron_pj: NonNegativeFloat = Field(0.0, description="one update of one neuron")
    resting_neuron_pj: NonNegativeFloat | None = Field(
        None, description="in a simulated run, an update of a neuron that nothing has reached yet; unset, neuron_pj"
    )
    spike_pj: NonNegativeFloat = 0.0
    static_core_mw: NonNegativeFloat = Field(0.0, description="for each core in use")
    static_chip_mw: NonNegativeFloat = Field(0.0, description="for each chip in use, besides that of its cores")
    synapse_ns: NonNegativeFloat = 0.0
    plastic_events: PositiveInt = Field(1, description="how many times synapse_ns an event on a plastic synapse takes")
    neuron_ns: NonNegativeFloat = 0.0
    spike_ns: NonNegativeFloat = 0.0
    send_ns: NonNegativeFloat = Field(0.0, description="a core's time to send one packet")
    receive_ns: NonNegativeFloat = Field(0.0, description="a core's time to take one packet, before its synapses")
    pipelined: bool = Field(True, description="whether a core takes packets while it updates its neurons and sends")
    core_mm2: NonNegativeFloat = Field(0.0, description="the area of a core, with its share of a router")

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        return {key: value for key, value in table.items() if value is not None or key not in cls._prices()}

    @model_serializer(mode="wrap")
    def _unset_is_null(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unknown = self._prices() - self.model_fields_set
        return {key: None if key in unknown else value for key, value in serialise(self).items()}

    @classmethod
    def _prices(cls) -> set[str]:
        return {name for name, field in cls.model_fields.items() if isinstance(field.default, float)}

    def knows(self, *prices: str) -> bool:
        """Whether any of these is set."""
        return not self.model_fields_set.isdisjoint(prices)

    def static_mw(self, cores: float, chips: float) -> float:
        return cores * self.static_core_mw + chips * self.static_chip_mw


class DramSettings(Settings):
    """Memory off the chip."""

    pj_per_bit: NonNegativeFloat = Field(description="to read, and to write unless write_pj_per_bit is set")
    write_pj_per_bit: NonNegativeFloat | None = None
    bits_per_ns: PositiveFloat

    @property
    def price_of_writing(self) -> float:
        return self.pj_per_bit if self.write_pj_per_bit is None else self.write_pj_per_bit


class SharingSettings(DramSettings):
    """With memory off the chip, cores can take several clusters in turn. The default sizes are assumptions."""

    synapse_bits: PositiveInt = Field(16, description="what a synapse takes in memory")
    neuron_bits: PositiveInt = Field(32, description="what a neuron's state takes")
    buffer_bytes: PositiveInt = Field(
        131_072, description="a core's room for the spikes that a cluster takes and fires"
    )
    write_synapse_pj: NonNegativeFloat | None = Field(None, description="to write one into a core; unset, not counted")
    write_synapse_ns: NonNegativeFloat | None = Field(
        None, description="the same in time, during which the channel waits"
    )
