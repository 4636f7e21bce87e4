"""`fairrec inspect`"""

from typing import Annotated

import typer

from fairrec_gym.cli.options import AsJson, Keywords, env_keywords, print_json, print_table

_GROUPS_SHOWN = 20


def inspect(
    env: Annotated[str, typer.Option(metavar="ID", help="An environment.")] = "FairRec-Custom-v0",
    keywords: Keywords = None,
    as_json: AsJson = False,
) -> None:
    """Show what was understood of a log and its groups, before anything is fitted."""
    from fairrec_gym.envs.config import Settings
    from fairrec_gym.world.split import FEW_TEST_USERS
    from fairrec_gym.world.summary import describe_log

    config = Settings.of(env, **env_keywords(keywords))
    facts = describe_log(config.world, config.items_needed)
    if facts["test_users"] < FEW_TEST_USERS:
        typer.echo(f"warning: {facts['test_users']} test users are too few to rank agents by.", err=True)
    if as_json:
        print_json(facts)
        return
    groups, columns = facts.pop("groups"), facts.pop("columns")
    if len(groups) > _GROUPS_SHOWN:
        groups.sort(key=lambda group: -group["items"])
    facts |= {
        "rating_scale": "{:g} to {:g}".format(*facts["rating_scale"]),
        "liked": f"{facts['liked']:g} or more",
    }
    rows = [(f"{role} column", name) for role, name in columns.items()]
    rows += [
        (name.replace("_", " "), f"{fact:,}" if isinstance(fact, int) else fact)
        for name, fact in facts.items()
    ]
    print_table(["the log", ""], rows)
    print_table(["group", "items", "target"], [list(group.values()) for group in groups[:_GROUPS_SHOWN]])
    if rest := groups[_GROUPS_SHOWN:]:
        typer.echo(f"And {len(rest):,} more groups of at most {rest[0]['items']} items; --json lists all.")
    size = len(groups), config.play.visit_items
    if not config.task.with_defaults_for(*size).reaches_every_group(*size):
        typer.echo(
            "One episode cannot reach so many groups. The Platform task rewards exposure across users."
        )
