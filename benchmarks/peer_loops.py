"""The other contenders of the throughput benchmark. They import nothing of ours, and store nothing."""

import asyncio
import json
import sys
from pathlib import Path

MODEL = "jev-1.14.0"
QUESTION = "Is the text good?"


async def sdk(samples, url, key, at_once):
    from typesafe_sdk import AsyncTypeSafeClient, Choice

    questions = {"verdict": Choice(instructions=QUESTION, criteria={"yes": "It is.", "no": "It is not."})}
    async with AsyncTypeSafeClient(api_key=key, base_url=url, model=MODEL, compression=False) as client:

        async def work():
            for sample in samples:
                assert (await client.system_one(sample, questions)).answers["verdict"].probabilities

        await asyncio.gather(*(work() for _ in range(at_once)))


async def evals(samples, url, key, at_once):
    from pydantic_ai.models.typesafe import TypeSafeModel
    from pydantic_ai.providers.typesafe import TypeSafeProvider
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import StructuredJudge

    async def as_given(sample):
        return sample

    judge = StructuredJudge(QUESTION, model=TypeSafeModel(MODEL, provider=TypeSafeProvider(api_key=key, base_url=url)))
    dataset = Dataset(name="samples", cases=[Case(inputs=sample) for sample in samples], evaluators=[judge])
    report = await dataset.evaluate(as_given, max_concurrency=at_once, progress=False)
    assert all(case.assertions for case in report.cases), report.cases[0].evaluator_failures


if __name__ == "__main__":
    name, path, url, key, at_once = sys.argv[1:]
    with Path(path).open() as lines:
        samples = ({field: row[field] for field in ("question", "answer")} for row in map(json.loads, lines))
        asyncio.run({"sdk": sdk, "evals": evals}[name](samples, url, key, int(at_once)))
