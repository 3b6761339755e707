"""A sandbox with a hub that the tests control, and a user's clients for all of it."""

import uuid
from contextlib import ExitStack, contextmanager

import psycopg
from psycopg.rows import dict_row

from hub.api import resources
from hub.sandbox import control, fleet_objects
from hub.sandbox.layout import MANAGER, LinkMode
from tests.support.hub_process import HubProcess, run_hub
from tests.support.kube import Kube, condition
from tests.support.team import Team
from tests.support.waiting import eventually


class Fleet:
    def __init__(self, sandbox, stack, directory):
        self.sandbox = sandbox
        self.manager = stack.enter_context(Kube(sandbox, MANAGER))
        self.workers = {name: stack.enter_context(Kube(sandbox, name)) for name in sandbox.workers}
        self.hub = HubProcess(sandbox, directory)
        self._connection = None
        stack.callback(self._disconnect)
        stack.callback(self.hub.stop)

    @classmethod
    @contextmanager
    def started(cls, shape, tmp_path_factory):
        with ExitStack() as stack:
            sandbox = control.up(tmp_path_factory.mktemp("sandbox"), shape, outlive_caller=False)
            stack.callback(control.down, sandbox.directory)
            installed = run_hub("install", "--url", sandbox.hub_url, "--kubeconfig", sandbox.kubeconfig())
            assert installed.returncode == 0, installed.stderr
            fleet = cls(sandbox, stack, tmp_path_factory.mktemp("hub"))
            fleet.hub.start()
            for resource, manifest in fleet_objects.manager_objects(sandbox, "kueue-system"):
                fleet.manager.create(resource, manifest)
            yield fleet

    def sql(self, statement, *parameters):
        if self._connection is None:
            self._connection = psycopg.connect(self.sandbox.database_url, row_factory=dict_row, autocommit=True)
        try:
            cursor = self._connection.execute(statement, parameters or None)
        except psycopg.OperationalError:  # A test has restarted the server.
            self._disconnect()
            return self.sql(statement, *parameters)
        return cursor.fetchall() if cursor.description else None

    def _disconnect(self):
        if self._connection:
            self._connection.close()
        self._connection = None

    def cut(self, *workers):
        for worker in workers:
            control.set_link(self.sandbox, worker, LinkMode.CUT)

    def mend(self, *workers):
        """Without the wait for their backoff, which new credentials cut short."""
        for worker in workers:
            control.set_link(self.sandbox, worker, LinkMode.OPEN)
            self.set_kubeconfig(worker, f"{self.sandbox.hub_kubeconfig(worker).read_text()}# {uuid.uuid4()}\n")

    def set_kubeconfig(self, worker, text):
        self.manager.patch(resources.SECRETS, worker, {"stringData": {"kubeconfig": text}}, "kueue-system")

    def worker_condition(self, worker, type_="Active"):
        return condition(self.manager.get(resources.MULTIKUEUE_CLUSTERS, worker), type_)

    def until_connected(self):
        eventually(lambda: self.workers.keys() <= {entry["worker"] for entry in self.hub.logged("ready for work")})
        check = (resources.ADMISSION_CHECKS, "sandbox")
        eventually(lambda: condition(self.manager.get(*check), "Active").get("reason") == "Active")

    @contextmanager
    def default_hub(self):
        """Running with the default settings and connected to all workers. It must not log a traceback."""
        self.hub.ensure_default()
        self.until_connected()
        earlier = len(self.hub.all_output())
        yield self.hub
        assert "Traceback" not in self.hub.all_output()[earlier:]

    @contextmanager
    def team(self, clean_up=True):
        made = Team(self.sandbox, self.manager, self.workers, self.sql)
        yield made
        if not clean_up:
            return
        self.mend(*(worker for worker, mode in control.status(self.sandbox).links.items() if mode != LinkMode.OPEN))
        self.hub.ensure_default()
        made.clean_up()
