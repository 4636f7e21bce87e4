"""`fairrec inspect` and `audit`"""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from fairrec_gym.cli.options import AsJson, Env, Keywords, env_keywords, listed
from fairrec_gym.cli.printing import print_json, print_table, print_tables

_GROUPS_SHOWN = 20


def inspect(env: Env = "FairRec-Custom-v0", keywords: Keywords = None, as_json: AsJson = False) -> None:
    """Show what was understood of a log and its groups, before anything is fitted."""
    from fairrec_gym.envs.config import Settings
    from fairrec_gym.world.sampling import FEW_TEST_USERS
    from fairrec_gym.world.summary import describe_log

    config = Settings.of(env, **env_keywords(keywords))
    facts = describe_log(config.world, config.items_needed)
    if facts["test_users"] < FEW_TEST_USERS:
        echo(f"warning: {facts['test_users']} test users are too few to rank agents by.", err=True)
    if as_json:
        print_json(facts)
        return
    groups, columns = facts.pop("groups"), facts.pop("columns")
    if len(groups) > _GROUPS_SHOWN:
        groups.sort(key=lambda group: -group["items"])
    facts["rating_scale"] = "{:g} to {:g}".format(*facts["rating_scale"])
    facts["liked"] = f"{facts['liked']:g} or more"
    rows = [(f"{role} column", name) for role, name in columns.items()]
    for name, fact in facts.items():
        rows.append((name.replace("_", " "), f"{fact:,}" if isinstance(fact, int) else fact))
    print_table(["the log", ""], rows)
    print_table(["group", "items", "target"], [list(group.values()) for group in groups[:_GROUPS_SHOWN]])
    if rest := groups[_GROUPS_SHOWN:]:
        echo(f"And {len(rest):,} more groups of at most {rest[0]['items']} items; --json lists all.")
    size = len(groups), config.play.visit_items
    if not config.task.with_defaults_for(*size).reaches_every_group(*size):
        echo("One episode cannot reach so many groups. Choose a task that rewards exposure across users.")


def audit(
    env: Env,
    out: Annotated[Path, Option(metavar="DIR", help="For the plots and their figures.")] = Path("audits"),
    keywords: Keywords = None,
    transfer: Annotated[
        bool, Option(help="Train agents in the simulator, and test them in it and on real answers.")
    ] = True,
    agents: Annotated[
        list[str] | None, Option(metavar="A,B", help="For transfer. By default, nine quick ones.")
    ] = None,
    steps: Annotated[
        int | None, Option(help="For transfer: an agent's budget of training steps, 60,000 by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure how far a world's simulator can be trusted."""
    from fairrec_gym.audit.report import audit_tables, draw_audit
    from fairrec_gym.audit.transfer import AGENTS, STEPS, Trial
    from fairrec_gym.audit.world import AUDIT_FILES, audit_world
    from fairrec_gym.envs.scenario import Scenario

    trial = Trial(listed(agents) if agents else AGENTS, STEPS if steps is None else steps)
    scenario = Scenario.of(env, **env_keywords(keywords))
    out = out.expanduser()
    out.mkdir(parents=True, exist_ok=True)
    result = audit_world(scenario, trial if transfer else None)
    if transfer and result.transfer is None:
        echo(
            "Transfer is not measured: it needs a protocol that hides what strict does, and users with "
            "enough hidden ratings for a visit.",
            err=True,
        )
    # Named for the world, so that an audit can only ever replace one of the same world.
    picture = out / f"{result.env.replace('/', '-')}-{result.world}.png"
    AUDIT_FILES.write(picture.with_suffix(".json"), result.as_json())
    draw_audit(result, picture)
    if as_json:
        print_json(result.as_json())
    else:
        print_tables(audit_tables(result))
    echo(f"Plots: {picture}", err=as_json)
