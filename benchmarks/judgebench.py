"""Real Jev verdicts on 350 JudgeBench pairs, through `replay` and the whole Dagster graph.

python -m benchmarks.judgebench FOLDER
"""

import json
import sys
from pathlib import Path

import cascade_dag
from benchmarks.harness import scratch_project, table


def main(folder):
    recorded = str(Path(folder, "judgebench.jsonl").resolve())
    published = json.loads(Path(folder, "judgebench.source.json").read_text())
    expected = published["cascade_to_gpt5mini"] | {
        "1.01": {"escalated": 1, "accuracy": published["upstream_accuracy"]["gpt-5-mini"]}
    }
    row = table("tau", "Escalated", "Accuracy", "Recorded fees", "Agrees with the source file")
    agreed = []
    with scratch_project("") as project:
        project.configure(judges={role: {"provider": "replay", "path": recorded} for role in ("jev", "upstream")})
        project.workload(kind="pairwise", instructions=published["question"], labels=None, samples=recorded)
        project.workload(fields={"question": "inputs.question"}, candidates=["inputs.response_a", "inputs.response_b"])
        for tau, figures in expected.items():
            project.workload(threshold={"rule": "fixed", "tau": float(tau)})
            project.run()
            labels = cascade_dag.labels("w", project.folder)
            escalated, accuracy = (labels["source"] != "jev").mean(), (labels["label"] == labels["gold"]).mean()
            agreed.append(max(abs(escalated - figures["escalated"]), abs(accuracy - figures["accuracy"])) < 1e-4)
            row(
                tau,
                f"{escalated:.1%}",
                f"{accuracy:.1%}",
                f"${project.status()['labels_usd']:.2f}",
                "yes" if agreed[-1] else "NO",
            )
    return not all(agreed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
