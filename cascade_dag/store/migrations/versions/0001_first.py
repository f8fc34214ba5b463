"""The first tables, and the views for people who query the database."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

DIGEST = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

HISTORY_VIEW = """
CREATE VIEW cascade_label_history AS
SELECT g.workload, g.batch, s.sample_id AS id, l.label, l.source, l.q, l.tau, l.jev_label, l.reason,
       g.jev_model, g.upstream_model, g.basis, t.rule, g.question, r.file, s.line, r.file_digest,
       s.content AS content_digest, (SELECT c.body FROM cascade_contents c WHERE c.digest = s.content) AS content,
       g.run_id, {published_at} AS labelled_at, {replaced_at} AS replaced_at
FROM cascade_labellings g
JOIN cascade_revisions r ON r.id = g.revision_id
JOIN cascade_thresholds t ON t.id = g.threshold_id
JOIN cascade_labels l ON l.labelling_id = g.id
JOIN cascade_samples s ON s.revision_id = g.revision_id AND s.position = l.position
"""
CURRENT_VIEW = """
CREATE VIEW cascade_current_labels AS
SELECT v.workload, v.batch, v.id, COALESCE(h.label, v.label) AS label,
       CASE WHEN h.label IS NULL THEN v.source ELSE 'human' END AS source, v.label AS cascade_label, h.labeller,
       v.q, v.tau, v.jev_label, v.reason, v.jev_model, v.upstream_model, v.basis, v.rule, v.file, v.line,
       v.file_digest, v.content_digest, v.content, v.run_id, v.labelled_at
FROM cascade_label_history v
LEFT JOIN cascade_human_labels h
       ON h.workload = v.workload AND h.question = v.question AND h.content = v.content_digest
      AND h.replaced_at IS NULL
WHERE v.replaced_at IS NULL
"""


def upgrade() -> None:
    op.create_table(
        "cascade_answer_sets",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("revision_id", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("unreported_usd", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("cascade_answer_set_key", "cascade_answer_sets", ["revision_id", "fingerprint"], unique=True)
    op.create_table(
        "cascade_answers",
        sa.Column("set_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("label", sa.Text()),
        sa.Column("q", sa.Double()),
        sa.Column("detail", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("passing", sa.Boolean(), nullable=False),
        sa.Column("verdict_count", sa.Integer(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("set_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "cascade_attempts",
        sa.Column("workload", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("setback", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("budget", sa.Double()),
        sa.Column("tried_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("workload", "subject"),
    )
    op.create_table(
        "cascade_audits",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("workload", sa.Text(), nullable=False),
        sa.Column("series", sa.Text(), nullable=False),
        sa.Column("revision_id", sa.Integer(), nullable=False),
        sa.Column("audited", sa.Integer(), nullable=False),
        sa.Column("disagreed", sa.Integer(), nullable=False),
        sa.Column("tripped", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("cascade_audit_key", "cascade_audits", ["workload", "series", "revision_id"], unique=True)
    op.create_table(
        "cascade_claims",
        sa.Column("digest", DIGEST, nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("usd", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "cascade_contents",
        sa.Column("digest", DIGEST, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "cascade_files",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "cascade_human_labels",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("workload", sa.Text(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("content", DIGEST, nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("labeller", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("replaced_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("cascade_human_label_content", "cascade_human_labels", ["content"])
    op.create_table(
        "cascade_labellings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("workload", sa.Text(), nullable=False),
        sa.Column("batch", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("revision_id", sa.Integer(), nullable=False),
        sa.Column("threshold_id", sa.Integer(), nullable=False),
        sa.Column("first_set_id", sa.Integer()),
        sa.Column("upstream_set_id", sa.Integer(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("jev_model", sa.Text(), nullable=False),
        sa.Column("upstream_model", sa.Text(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("summary", sa.JSON(), nullable=False),
        sa.Column("changes", sa.JSON()),
        sa.Column("run_id", sa.Text()),
        sa.Column("published_at", sa.Double(), nullable=False),
        sa.Column("replaced_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("cascade_labelling_batch", "cascade_labellings", ["workload", "batch"])
    op.create_table(
        "cascade_labels",
        sa.Column("labelling_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("label", sa.Text()),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("q", sa.Double()),
        sa.Column("tau", sa.Double(), nullable=False),
        sa.Column("jev_label", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.PrimaryKeyConstraint("labelling_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "cascade_model_versions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("judge", sa.Text(), nullable=False),
        sa.Column("alias", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("pinned", sa.Boolean(), nullable=False),
        sa.Column("first_seen_at", sa.Double(), nullable=False),
        sa.Column("checked_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "cascade_notes",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "cascade_revisions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("workload", sa.Text(), nullable=False),
        sa.Column("batch", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("file", sa.Text()),
        sa.Column("file_digest", sa.Text()),
        sa.Column("row_count", sa.Integer()),
        sa.Column("byte_count", sa.BigInteger()),
        sa.Column("pool", sa.JSON()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("cascade_revision_file", "cascade_revisions", ["file_digest"])
    op.create_index("cascade_revision_key", "cascade_revisions", ["workload", "batch", "fingerprint"], unique=True)
    op.create_table(
        "cascade_samples",
        sa.Column("revision_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("sample_id", DIGEST, nullable=False),
        sa.Column("line", sa.Integer(), nullable=False),
        sa.Column("content", DIGEST, nullable=False),
        sa.Column("gold", sa.Text()),
        sa.Column("group_name", sa.Text()),
        sa.Column("slice", sa.Text()),
        sa.PrimaryKeyConstraint("revision_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_index("cascade_sample_id", "cascade_samples", ["revision_id", "sample_id"])
    op.create_table(
        "cascade_spend",
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("workload", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("usd", sa.Double(), nullable=False),
        sa.Column("assumed_usd", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("day", "workload", "role", "purpose", "basis"),
    )
    op.create_table(
        "cascade_submissions",
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("workload", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("batch_id", sa.Text()),
        sa.Column("call_count", sa.Integer(), nullable=False),
        sa.Column("manifest", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("token"),
    )
    op.create_table(
        "cascade_thresholds",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("workload", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("era", sa.Integer(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("tau", sa.Double(), nullable=False),
        sa.Column("setup", sa.JSON(), nullable=False),
        sa.Column("evidence", sa.JSON(), nullable=False),
        sa.Column("run_id", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("cascade_threshold_workload", "cascade_thresholds", ["workload", "era", "id"])
    op.create_table(
        "cascade_verdicts",
        sa.Column("digest", DIGEST, nullable=False),
        sa.Column("attempt", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("reply", sa.Text(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("input_tokens", sa.Integer()),
        sa.Column("output_tokens", sa.Integer()),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.Column("request_id", sa.Text()),
        sa.Column("run_id", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest", "attempt"),
    )
    op.create_table(
        "cascade_workers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text()),
        sa.Column("workload", sa.Text()),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("pid", sa.Integer(), nullable=False),
        sa.Column("born_at", sa.Double(), nullable=False),
        sa.Column("beat_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )

    as_time = "datetime(g.{}, 'unixepoch')" if op.get_bind().dialect.name == "sqlite" else "to_timestamp(g.{})"
    op.execute(HISTORY_VIEW.format(**{name: as_time.format(name) for name in ("published_at", "replaced_at")}))
    op.execute(CURRENT_VIEW)
