"""What `metrics_listen` exposes. No label holds users' text."""

from prometheus_client import Counter, Gauge, Histogram

BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

SENDS = Counter("chatd_sends", "Messages stored")
ERRORS = Counter("chatd_errors", "Refusals, by error code", ["code"])
OPEN_WAITS = Gauge("chatd_open_waits", "Open waits and streams")
SEND_SECONDS = Histogram(
    "chatd_send_seconds", "From a send's arrival to its commit", buckets=BUCKETS
)
WAKE_SECONDS = Histogram(
    "chatd_wake_seconds", "From storing a message to handing it to waiters", buckets=BUCKETS
)
LISTENER_RECONNECTS = Counter("chatd_listener_reconnects", "Times the LISTEN connection came back")
LAST_CLEANUP = Gauge("chatd_last_cleanup_timestamp_seconds", "When cleanup last finished, or 0")
