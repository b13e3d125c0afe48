"""The models of PyNN and sPyNNaker that nmc does not run."""

from nmc.pynn.refusals import unavailable

_CELL = "list_standard_models() names the cells that it runs"
_SOURCE = "draw the spike times yourself, and play them with a SpikeSourceArray"
_SYNAPSE = "it runs StaticSynapse, TsodyksMarkramSynapse, and STDPMechanism with a SpikePairRule"
_REWIRING = "synapses are neither made nor removed during a run"

_INSTEAD = {
    _CELL: ("IF_cond_exp_gsfa_grr", "IF_facets_hardware1", "GIF_cond_exp", "MultiCompartmentNeuron"),
    _SOURCE: ("SpikeSourcePoissonRefractory", "SpikeSourceGamma", "SpikeSourceInhGamma"),
    _SYNAPSE: (
        *("ElectricalSynapse", "SimpleStochasticSynapse", "StochasticTsodyksMarkramSynapse", "MultiQuantalSynapse"),
        "Vogels2011Rule",
    ),
    _REWIRING: (
        *("StructuralMechanismStatic", "StructuralMechanismSTDP", "RandomSelection", "LastNeuronSelection"),
        *("DistanceDependentFormation", "RandomByWeightElimination"),
    ),
    "get_build() gives the chip that a run was compiled for": ("get_machine",),
    "a receptor is exponential or alpha-shaped": ("CondBetaPostSynapticResponse", "BetaPSR"),
}
_INSTEAD_OF_EXTRA = {
    _CELL: ("IFCondExpStoc", "IF_curr_exp_sEMD", "StocExp", "StocExpStable", "StocSigma", "IFTruncDelta"),
    "set the rate of a SpikeSourcePoisson between runs": ("SpikeSourcePoissonVariable",),
    _SYNAPSE: (
        *("Neuromodulation", "PfisterSpikeTriplet", "WeightDependenceAdditiveTriplet", "SpikeNearestPairRule"),
        *("RecurrentRule", "Vogels2011Rule"),
    ),
}

STANDARD, EXTRA = (
    {name: unavailable(name, instead) for instead, names in table.items() for name in names}
    for table in (_INSTEAD, _INSTEAD_OF_EXTRA)
)
