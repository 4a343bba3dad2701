"""The report in a dozen lines, in the same order."""

from mapmix.analysis.profiles.wording import share_of_rows
from mapmix.data.subset import SURE
from mapmix.report.account import Account
from mapmix.report.content import counted, listed
from mapmix.report.em import convergence, lead

_MOST_GROUPS, _MOST_NAMES = 4, 12


def summary(account: Account) -> dict[str, str]:
    """Lines by their labels."""
    noun, sizes, facts = account.noun, account.profile.sizes, {}
    shown = len(sizes) if len(sizes) <= _MOST_GROUPS else _MOST_GROUPS - 1
    for k, size in enumerate(sizes[:shown].itertuples()):
        traits = "; ".join(account.traits(k, 2))
        text = f"{counted(size.rows, 'row')} ({share_of_rows(size.share)})"
        text = f"class {account.classes[k]}, {text}" if k in account.classes else text
        facts[f"{noun.capitalize()} {k}"] = f"{text}: {traits}" if traits else text
    if len(rest := sizes.rows[shown:]):
        facts[f"{len(rest)} more"] = f"of {rest.min():,} to {counted(rest.max(), 'row')}"
    doubtful = f"{counted(account.n_doubtful, 'row')} under {SURE:.0%} sure"
    facts["How sure"] = f"{doubtful}. " * (len(sizes) > 1) + number_in_brief(account)
    if outliers := account.census.outliers:
        facts["Outliers"] = f"{outliers:,}, each counted with its nearest {noun}"
    facts["Columns used"] = listed(account.used, _MOST_NAMES) or "none"
    if account.unused:
        reasons = [f"{name} ({why})" for name, why in account.unused.items()]
        facts["Not used"] = listed(reasons, _MOST_NAMES)
    if account.em and account.used:
        facts["Diagnostics"] = f"BIC {account.em.bic:,.2f}. {convergence(account.em)}"
    elif (post := account.posterior) is not None:
        best, visited = account.result.best, post.best_visited
        facts["MAP"] = (
            f"{counted(best.n_clusters, 'cluster')}, log joint {best.log_joint:,.2f}; "
            f"the best visited has {visited.n_clusters}, at {visited.log_joint:,.2f}"
        )
        agreed = account.groups and account.diagnosis.converged
        verdict = "The chains agree on the groups." if agreed else account.diagnosis.verdict
        facts["Diagnostics"] = account.origin.reworded(verdict)
    return facts


def number_in_brief(account: Account) -> str:
    if account.em:
        return lead(account.em)
    chances = account.result.n_clusters_posterior.nlargest(4).sort_index()
    odds = ", ".join(f"{k} ({chance:.0%})" for k, chance in chances.items() if chance >= 0.005)
    asked = ", had it not been fixed" if account.groups and account.groups.asked else ""
    return f"Number of {account.noun}s{asked}: {odds}"
