"""The audits that the docs show.

    python benchmarks/audits.py [NAME ...]   makes those that results/ lacks, and their pictures

To make one again, delete its file. `benchmarks/tables.py` then rewrites the docs' tables.
"""

import sys
import time
from pathlib import Path

from fairrec_gym.audit.report import draw_audit
from fairrec_gym.audit.transfer import Trial
from fairrec_gym.audit.world import AUDIT_FILES, audit_world
from fairrec_gym.envs.scenario import Scenario

ROOT = Path(__file__).parents[1]
# By name: the data set, the keywords, and the trial of transfer.
AUDITS = {
    "kuairec": ("KuaiRec", {}, Trial()),
    "kuairec-world1": ("KuaiRec", {"world_seed": 1}, Trial(skews=[1.0])),
    "kuairec-world2": ("KuaiRec", {"world_seed": 2}, Trial(skews=[1.0])),
    "kuairec-mnar": ("KuaiRec", {"simulator": "bpmf-mnar"}, Trial()),
    "jester": ("Jester", {}, Trial()),
    "jester-mnar": ("Jester", {"simulator": "bpmf-mnar"}, Trial()),
    "ml1m": ("ML1M", {}, Trial()),
    "ml100k": ("ML100K", {}, None),
    "coat": ("Coat", {}, None),
}
PICTURED = ("kuairec", "ml1m")


def make_if_missing(name: str) -> None:
    path = ROOT / f"benchmarks/results/audit-{name}.json"
    if path.exists():
        return
    data, keywords, trial = AUDITS[name]
    started = time.process_time()
    audit = audit_world(Scenario.of(f"FairRec-{data}-v0", **keywords), trial)
    if name in PICTURED:
        draw_audit(audit, ROOT / f"docs/images/audit-{name}.png")
    AUDIT_FILES.write(path, audit.as_json())
    print(f"{name}: {time.process_time() - started:.0f} CPU seconds", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or AUDITS:
        make_if_missing(name)
