"""A measured process: takes a job as JSON, and prints its figures as JSON."""

import json
import sys

from bench.drivers.measuring import perform
from bench.workloads import Job, Workload

if __name__ == "__main__":
    job = Job(**json.loads(sys.argv[1]))
    print(json.dumps(perform(job._replace(workload=Workload(job.workload)))))
