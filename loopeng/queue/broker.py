"""The broker only wakes workers. The database says which runs wait.

So a lost or repeated message changes only how soon a run starts.
"""

import contextlib
import ssl
from collections.abc import Iterator, Mapping

from celery import Celery
from kombu.exceptions import OperationalError
from kombu.utils.url import maybe_sanitize_url

from loopeng.domain.errors import Invalid, Unavailable
from loopeng.domain.text import one_line

RUN = "loopeng.run"
_TIMEOUT_SECONDS = 2
_MAX_MESSAGES = 100  # a woken slot works until nothing waits, and the sweep wakes the others


def queue_of(pool: str) -> str:
    return f"loopeng.{pool}"


class Broker:
    def __init__(self, broker_url: str | None) -> None:
        self._url = broker_url or "memory://localhost"
        self.app = Celery("loopeng", set_as_current=False)
        # Another project's CELERY_RESULT_BACKEND and CELERY_BROKER_URL, if they are in the
        # environment, override `result_backend` and `broker_url`, but not these three.
        self.app.backend_cls = "disabled"
        self.app.conf.update(
            broker_read_url=self._url,
            broker_write_url=self._url,
            task_ignore_result=True,
            task_acks_late=False,  # with late acks, the worker gets nothing after a Redis restart
            task_publish_retry=False,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_channel_error_retry=True,  # or the errors of a Redis failover end the worker
            worker_enable_remote_control=False,
        )
        if self._url.startswith("rediss://"):
            # Or kombu accepts any certificate. Any `ssl_` option in the URL replaces this, and
            # then redis-py's defaults apply, which check the certificate and the host name too.
            self.app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
        if broker_url:
            self.app.conf.update(
                worker_prefetch_multiplier=1,
                worker_disable_prefetch=True,  # or a busy worker keeps messages from the others
                # Without these, publishing to a frozen Redis blocks for over 30 seconds.
                broker_transport_options={
                    "socket_timeout": _TIMEOUT_SECONDS,
                    "socket_connect_timeout": _TIMEOUT_SECONDS,
                    "max_retries": 0,
                },
            )
        else:
            self.app.conf.update(
                broker_transport_options={"polling_interval": 0.05},
                worker_prefetch_multiplier=0,  # there is no other worker to leave any for
            )

    def check(self) -> None:
        with self._translating_errors(), self.app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)

    def notify(self, waiting: Mapping[str, int]) -> None:
        """Sends one message for each run that waits in each pool."""
        with self._translating_errors():
            for pool, number in waiting.items():
                for _ in range(min(number, _MAX_MESSAGES)):
                    self.app.send_task(RUN, queue=queue_of(pool))

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except OperationalError as error:
            raise Unavailable(
                f"cannot reach the broker {maybe_sanitize_url(self._url)} "
                f"({one_line(str(error)).rstrip('.')}); check LOOPENG_BROKER_URL"
            ) from error
        except (KeyError, TypeError, ValueError):  # the first two for an `ssl_` option
            if "ssl_" in self._url.partition("?")[2]:
                raise Invalid(
                    "LOOPENG_BROKER_URL is wrong; compare it with docs/how-to/use-tls.md"
                ) from None
            raise Invalid("LOOPENG_BROKER_URL is wrong; write redis://HOST:PORT/0") from None
