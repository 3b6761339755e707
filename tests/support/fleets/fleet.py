"""A sandbox with a hub that the tests control, and a user's clients for all of it."""

import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import psycopg
import pytest
import yaml
from psycopg.rows import dict_row

from hub.api import resources
from hub.api.keys import ADDED_BY
from hub.kube.credentials.kubeconfig import current_entries, kubeconfig_in
from hub.sandbox import control, fleet_objects
from hub.sandbox.layout import LOOPBACK, MANAGER, LinkMode, Shape
from hub.sandbox.real_nodes.tools import KernelError
from tests.support.actors.kube import Kube, condition
from tests.support.actors.team import Team
from tests.support.fleets import chart, forked
from tests.support.fleets.hub_process import HubProcess, account_kubeconfig
from tests.support.waiting import eventually


class Fleet:
    kubernetes = Shape().kubernetes

    def __init__(self, sandbox, stack, directory):
        self.sandbox = sandbox
        self.manager = stack.enter_context(Kube(sandbox, MANAGER))
        self.workers = {name: stack.enter_context(Kube(sandbox, name)) for name in sandbox.workers}
        self.hub = HubProcess(sandbox, directory)
        self.database_options = {}
        self._connection = None
        stack.callback(self._disconnect)
        stack.callback(self.hub.stop)

    @classmethod
    @contextmanager
    def bare(cls, shape, tmp_path_factory):
        """With `real_nodes`, the test is skipped if the kernel cannot have them."""
        with ExitStack() as stack:
            shape = replace(shape, kubernetes=cls.kubernetes)
            try:
                sandbox = control.up(tmp_path_factory.mktemp("sandbox"), shape, outlive_caller=False)
            except KernelError as error:
                pytest.skip(str(error))
            stack.callback(control.down, sandbox.directory)
            yield cls(sandbox, stack, tmp_path_factory.mktemp("hub"))

    @classmethod
    @contextmanager
    def started(cls, shape, tmp_path_factory):
        """The hub runs as the chart's ServiceAccount, and reaches plain workers with what `hub cluster add` makes."""
        with cls.bare(shape, tmp_path_factory) as fleet:
            fleet.run("install", "--url", fleet.sandbox.hub_url)
            chart.give_account(fleet.manager)
            fleet.use_account()
            fleet.hub.start()
            fleet.add_workers()
            yield fleet

    def run(self, *arguments):
        """A `hub` command that must succeed, as the manager's admin."""
        status, said = self.outcome(*arguments)
        assert status == 0, said
        return said

    def outcome(self, *arguments, kubeconfig=None):
        """The exit status of a `hub` command, and what it printed."""
        log = self.sandbox.directory / f"command-{uuid.uuid4()}.log"
        process = forked.start(
            [*map(str, arguments)], {"KUBECONFIG": str(kubeconfig or self.sandbox.kubeconfig())}, log
        )
        process.join(120)
        return process.exitcode, log.read_text()

    def kubectl(self, *arguments, text=None, status=0):
        result = self.run_kubectl(*arguments, text=text, status=status)
        return result.stderr if status else result.stdout

    def run_kubectl(self, *arguments, text=None, status=0):
        sandbox = self.sandbox
        options = [f"--kubeconfig={sandbox.kubeconfig()}", f"--cache-dir={sandbox.directory / 'kubectl'}"]
        command = [sandbox.tools / "kubectl", *options, *arguments]
        result = subprocess.run(command, input=text, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result

    def kubeconfig_as(self, user, *groups):
        config = yaml.safe_load(self.sandbox.kubeconfig().read_text())
        config["users"][0]["user"] |= {"as": user, "as-groups": list(groups)}
        path = self.sandbox.directory / f"{uuid.uuid4()}.kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return path

    def use_account(self):
        chart.kubeconfig_of_the_hub(self.sandbox, self.manager, account_kubeconfig(self.sandbox))
        self.manager.hub_user = chart.USER
        with self.manager.as_user(chart.USER) as account:
            eventually(lambda: account.may("list", "", "secrets", chart.HOME) and account.may("list", "", "namespaces"))

    def add_workers(self, host=LOOPBACK):
        """`host` is where the hub finds the links."""
        sandbox = self.sandbox
        plain = [name for name in sandbox.workers if name not in sandbox.queued_workers]
        for resource, manifest in fleet_objects.manager_objects(sandbox, chart.HOME):
            if manifest["metadata"]["name"] not in plain:
                self.manager.create(resource, manifest)
        for name in plain:
            server = current_entries(sandbox.hub_kubeconfig(name).read_bytes())[0]["server"]
            server = server.replace(LOOPBACK, host)
            self.run("cluster", "add", name, f"--context={name}", f"--server={server}", "--timeout=0s")
            kubeconfig = kubeconfig_in(self.manager.get(resources.SECRETS, name, chart.HOME))
            sandbox.hub_kubeconfig(name).write_bytes(kubeconfig)
            (role,) = self.workers[name].list(resources.CLUSTER_ROLES, labelSelector=ADDED_BY)
            self.workers[name].hub_role = account = role["metadata"]["name"]
            self.workers[name].hub_user = f"system:serviceaccount:{chart.HOME}:{account}"

    def sql(self, statement, *parameters):
        if self._connection is None:
            self._connection = psycopg.connect(
                self.sandbox.database_url, row_factory=dict_row, autocommit=True, **self.database_options
            )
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
