"""A machine that is too small is refused before a hypergraph is built."""

from dataclasses import replace

import pytest

from nmc.errors import MachineTooSmall
from nmc.passes.room import check_room
from nmc.passes.traffic import build_traffic
from tests.mapping.problems import layered, problem_of


@pytest.mark.parametrize("limit", ["neurons", "sources", "destinations", "labels", "mixed"])
def test_a_machine_is_refused_by_the_totals_that_the_hypergraph_would_have(limit):
    roomy = problem_of(layered(), (limit, "off-chip"), {"mesh.width": 1, "mesh.height": 1})
    resource, traffic = roomy.demands.resources[-1], build_traffic(roomy)
    total = sum(part[:, -1].sum() for part in (traffic.per_vertex, traffic.per_net, traffic.per_destination))

    def check(limit):
        check_room(replace(roomy, demands=replace(roomy.demands, resources=(replace(resource, limit=limit),))))

    check(total)
    with pytest.raises(MachineTooSmall, match=f"needs {total:,.0f} {resource.name}.* at least 2 cores"):
        check(total - 1)
