"""Why a fit has the number of clusters that it has, in a sentence."""

from gpuclust.fuzzy.network import Network
from gpuclust.fuzzy.seeding import Goal


def count_reason(goal: Goal, network: Network | None) -> str:
    if network is None:
        return "The number of clusters was given."
    found = network.count.clusters
    if goal.clusters:
        return f"The number of clusters was given; left alone, the method would suggest {found}."
    if goal.sigma is not None:
        return f"{goal.count(network)} clusters survive the given σ = {goal.sigma:g}."
    main = found - network.islands
    reason = {
        "clear": f"Merging any of the {main} main clusters loses far more than splitting one gains",
        "likely": f"The clusters overlap; {main} is the count that holds over the widest range of σ",
        "weak": f"The structure is weak, and no count stands out; {main} segments each explain a fair share of it",
        "none": "The rows form one cloud, with no sign of clusters inside it",
        "sites": f"The rows are copies of {main} distinct rows",
    }[network.count.structure]
    if not network.islands:
        return f"{reason}."
    groups = "1 small group lies" if network.islands == 1 else f"{network.islands} small groups lie"
    return f"{reason}; apart from that, {groups} far from all other rows."
