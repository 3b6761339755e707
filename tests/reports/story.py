"""A real run in two namespaces, in which a job is in each state that people ask about."""

import yaml

from hub.api import keys, resources
from hub.api.resources import EVENTS, JOBS, PODS, Resource
from tests.support.fleets.gpu_fleet import GPU, Admin
from tests.support.objects import manifests
from tests.support.waiting import eventually

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
ESCAPES = "\x1b[2J\x1b]0;title\x07\u202eevil\x9b31m"
SPELT_OUT = r"\x1b[2J\x1b]0;title\x07\u202eevil\x9b31m"
HOSTILE_USER = f"=SUM(1;-2){MARKUP}"
SECRET = "secret-plan"

_ROLES, _BINDINGS = (
    Resource(resources.CLUSTER_ROLES.group, "v1", k, f"{k.lower()}s", True) for k in ("Role", "RoleBinding")
)
_JOBS = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["*"]}
_PODS = {"apiGroups": [""], "resources": ["pods", "pods/log", "events"], "verbs": ["get", "list"]}


class Story:
    def __init__(self, fleet, ours, theirs, directory):
        self.fleet, self.ours, self.theirs, self._directory = fleet, ours, theirs, directory
        self.namespace = ours.name
        self.tenant = self._user("tenant", _JOBS, _PODS)
        self.without_pods = self._user("bystander", _JOBS)
        self.with_another_kind = self._user("ray-user", {"apiGroups": ["ray.io"], "resources": ["*"], "verbs": ["*"]})
        self._user(HOSTILE_USER, _JOBS)
        ours.queue({"cpu": 100, GPU: 6}, preemption={"withinClusterQueue": "LowerPriority"})
        theirs.queue()
        self._submit()
        self._leave_traces_in_the_fleet()
        for name, state in {"done": "succeeded", "oom": "failed", "victim": "pending"}.items():
            ours.reaches(name, state)
        eventually(lambda: ours.job("urgent")["status"].get("ready") == 2 and ours.waiting_message("huge"))
        eventually(lambda: not {"done", "oom"} & {job["metadata"]["name"] for job in ours.remote(JOBS)})
        eventually(lambda: self.pod_of("no-image")["status"].get("containerStatuses"))
        theirs.completes(SECRET)
        self._event_about(self.pod_of("no-image"))

    def pod_of(self, job):
        (pod, *_) = [pod for pod in self.ours.remote(PODS) if pod["metadata"]["labels"]["job-name"] == job]
        return pod

    def _user(self, name, *rules):
        """Their kubeconfig, whose namespace is ours."""
        role = f"role-{len(list(self._directory.iterdir()))}"
        self.ours.make(_ROLES, role, rules=list(rules))
        self.ours.make(
            _BINDINGS, role, roleRef={"kind": "Role", "name": role}, subjects=[{"kind": "User", "name": name}]
        )
        with self.fleet.manager.as_user(name) as user:
            eventually(lambda: user.may("list", rules[0]["apiGroups"][0], rules[0]["resources"][0], self.namespace))
        config = yaml.safe_load(self.fleet.sandbox.kubeconfig().read_text())
        config["users"][0]["user"]["as"] = name
        config["contexts"][0]["context"]["namespace"] = self.namespace
        (path := self._directory / role).write_text(yaml.safe_dump(config))
        return path

    def _submit(self):
        ours, gpus = self.ours, lambda count: {"cpu": "1", GPU: count}
        self.theirs.submit(SECRET, f"echo {SECRET}; sleep 1", labels={"project": SECRET})
        self.theirs.submit(f"{SECRET}-waits", requests={GPU: 5000})
        done = manifests.job("done", ours.name, f"echo '{MARKUP}'; echo '{ESCAPES}'; sleep 1; echo last words")
        done["metadata"]["labels"]["project"] = "apollo"
        with self.fleet.manager.as_user(HOSTILE_USER) as user:
            user.create(JOBS, done)
        ours.submit("oom", "echo allocating; exit 137")
        stuck = manifests.job("no-image", ours.name)
        stuck["spec"]["template"]["spec"]["containers"][0]["image"] = "trainer:missing"
        self.fleet.manager.create(JOBS, stuck)
        ours.run("victim", "echo first run; sleep infinity", requests=gpus(4))
        ours.make(resources.WORKLOAD_PRIORITY_CLASSES, value=100)
        urgent = {"labels": {keys.PRIORITY_CLASS: ours.name}, "parallelism": 2, "completions": 2}
        ours.submit("urgent", "echo hurry; sleep infinity", requests=gpus(2), **urgent)
        ours.submit("huge", requests=gpus(5))

    def _leave_traces_in_the_fleet(self):
        admin = Admin(self.fleet, self.theirs)
        admin.lender("elsewhere")
        admin.offer("elsewhere", 8, spec={"prices": {GPU: "2.5"}})
        orphan = manifests.job("orphan", self.theirs.name, suspend=True, labels={keys.ORIGIN: "multikueue"})
        self.fleet.workers["worker1"].create(JOBS, orphan)

    def _event_about(self, pod):
        worker = self.fleet.workers[self.ours.row("no-image")["cluster"]]
        subject = {"kind": "Pod"} | {field: pod["metadata"][field] for field in ("namespace", "name", "uid")}
        event = {"involvedObject": subject, "type": "Warning", "reason": "Odd", "message": f"{MARKUP}{ESCAPES}"}
        worker.create(EVENTS, event | {"metadata": {"name": "odd", "namespace": self.namespace}})
