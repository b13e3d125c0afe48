"""The limits of one neuron core, and the price of learning in it."""

from __future__ import annotations

from pydantic import Field, NonNegativeFloat, PositiveInt

from nmc.ir.settings import Settings


class CoreLimits(Settings):
    compartments: int = Field(ge=3, le=8192, description="a neuron takes one, and up to three")
    input_axons: int = Field(ge=8, description="one for each source neuron, or for each pixel of a large convolution")
    output_axons: PositiveInt = Field(description="slots: one for each neuron and core it reaches, two for pop32")
    synapse_words: int = Field(ge=16, description="words of 64 bits")
    axon_words: PositiveInt = Field(description="words that one spike may read")
    delay_slots: int = Field(ge=192, description="each compartment takes 2^(the core's delay bits), at least 8")
    compartment_profiles: int = Field(ge=3, description="distinct sets of decays and refractory time")
    threshold_profiles: PositiveInt = Field(description="distinct thresholds")
    synapse_formats: int = Field(ge=1, le=15, description="distinct sets of sign, exponent and widths")
    learning_rules: PositiveInt = Field(2, description="distinct rules; each takes one of an axon's two traces")


class LearningCosts(Settings):
    update_pj: NonNegativeFloat = Field(120.0, description="to update one plastic weight or one trace")
    update_ns: NonNegativeFloat = 6.1
