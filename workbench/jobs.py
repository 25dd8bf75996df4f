from infrastructure.worker.job import Job
from workbench.health.worker_heartbeat import SIGN_EVERY, give_sign_of_life

JOBS = [Job("workbench.sign_of_life", give_sign_of_life, every=SIGN_EVERY)]
