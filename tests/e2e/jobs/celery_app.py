"""The timed tasks as an application for Celery's own command line."""

import os

from jobs.celery_timed import TimedTasks

app = TimedTasks(os.environ["QUEUE_URL"], 0).registered()
