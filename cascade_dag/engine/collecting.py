"""Taking in the results of submissions that have ended."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from cascade_dag.core.questions import Call, Question
from cascade_dag.core.setup import Asker
from cascade_dag.core.verdicts import Tally, Verdict
from cascade_dag.engine.account import Account
from cascade_dag.engine.desk import Desk, judge_key
from cascade_dag.engine.submitting import drop, size_note
from cascade_dag.errors import PassingFault
from cascade_dag.judges.base import BatchJudge, BatchTooLarge
from cascade_dag.store import ledger, notes, verdicts, versions, workers
from cascade_dag.store.database import Row
from cascade_dag.store.schema import submissions

ROUNDS = 3  # submissions of one call before its failure stands
LISTING_LAG_SECONDS = 60.0  # a batch that the provider took may not be listed at once
LOST_SECONDS = 30 * 86_400  # providers keep results for less long


def collect(account: Account, judge: BatchJudge) -> int:
    """Collect this judge's ended submissions, without waiting for any. Returns how many were closed."""
    with account.store.write() as db:
        sending = {worker.id for worker in workers.roster(db)[0]}
        mine = []
        for submission in ledger.open_submissions(db, account.workload):
            if time.time() - submission.created_at > LOST_SECONDS:
                ledger.forfeit(db, submission.token, submission.workload)
                drop(db, submission.token)
            elif submission.judge == judge_key(judge) and (submission.batch_id or submission.sender not in sending):
                mine.append(submission)
    if not mine:
        return 0
    judge.check()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _collect_all(account, judge, mine)).result()


async def _collect_all(account: Account, judge: BatchJudge, mine: list[Row]) -> int:
    await judge.open()
    closed = 0
    try:
        for submission in mine:
            closed += await _collect(replace(account, purpose=submission.purpose), judge, submission)
    except PassingFault:
        pass  # the next look tries again
    finally:
        await judge.close()
    return closed


async def _collect(account: Account, judge: BatchJudge, submission: Row) -> bool:
    token = submission.token
    known = submission.batch_id
    candidates = [known] if known else await judge.find(token, submission.call_count, submission.created_at)
    results: list[tuple[str, Verdict]] = []
    manifest: dict[str, Any] = {}
    running = False
    for batch_id in candidates:
        try:
            if not await judge.ended(batch_id):
                running = True
                continue
        except BatchTooLarge:
            with account.store.write() as db:
                notes.set_to(db, size_note(submission.judge), max(submission.call_count // 2, 1))
            break
        with account.store.read() as db:
            manifest = db.scalar(sa.select(submissions.c.manifest).where(submissions.c.token == token)) or {}
        if results := [result async for result in judge.results(batch_id, _calls(judge, manifest))]:
            break
    if not results and (running or (not known and time.time() - submission.created_at < LISTING_LAG_SECONDS)):
        return False
    _keep(account, judge, token, manifest, results)
    return True


def _calls(judge: BatchJudge, manifest: dict[str, Any]) -> dict[str, Call]:
    calls = {}
    for key, stored in manifest.get("questions", {}).items():
        question = Question(**{**stored, "options": tuple(map(tuple, stored["options"])), "slots": (*stored["slots"],)})
        calls[key] = Call(judge.role, question, b"{}")
    return {name: calls[question] for name, (_, question, _) in manifest.get("calls", {}).items()}


def _keep(
    account: Account, judge: BatchJudge, token: str, manifest: dict[str, Any], results: list[tuple[str, Verdict]]
) -> None:
    with account.store.write() as db:
        ledger.begin_claiming(db)
        ceilings = ledger.reservations(db, token)  # empty if another process collected it first
        if ceilings and manifest:
            asker = Asker(**manifest["asker"])
            desk, bill, bought = Desk(judge, asker, asker.model), Tally(), []
            returned = dict(results)
            for name, call in _calls(judge, manifest).items():
                asked, _, attempt = manifest["calls"][name]
                verdict = returned.get(name) or Verdict(error="the batch ended without it", passing=True)
                if verdict.passing:
                    verdict.cost, verdict.passing = verdict.cost or 0.0, attempt % ROUNDS != 0
                giver = desk.receive(call.question, verdict, ceilings[name], bill)
                bought.append((giver.verdict_digest(asked), attempt if giver is asker else 1, verdict))
            if any(verdict.model != asker.model for _, _, verdict in bought):
                versions.doubt(db, judge_key(judge))
            verdicts.save(db, bought, account.run_id, time.time())
            account.charge(db, desk, bill)
        drop(db, token)
