"""How `hub run`, `rerun` and the changes write jobs, as a user who has only the documented role."""

from hub.api import keys
from hub.api.resources import JOBS
from hub.kube.client import Cluster


def managers_of(job, field):
    return [each["manager"] for each in job["metadata"]["managedFields"] if f"'f:{field}'" in str(each["fieldsV1"])]


def test_a_repeated_create_finds_its_own_job_and_the_fields_are_the_users(ada, team, monkeypatch):
    call = Cluster.call

    async def repeating(self, method, path, body=None, **options):
        """As after a connection that dropped before the answer."""
        if (method, path) == ("POST", JOBS.path(team.name)) and "dryRun" not in options["query"]:
            await call(self, method, path, body, **options)
        return await call(self, method, path, body, **options)

    team.queue()
    monkeypatch.setattr(Cluster, "call", repeating)
    assert ada.hub("run", "-d", "-f", ada.file(ada.job("train", parallelism=1.0))).out == "train\n"
    ada.hub("wait", "train")
    saved = ada.file(team.job("train"))
    assert "Queued 1 job again" in ada.hub("rerun", "train").out
    assert managers_of(team.job("train"), "template") == ["hub-run"]

    assert ada.hub("run", "-d", "-f", saved, "--name", "copy", "--after", "absent").out == "copy\n"
    team.reaches("copy", "suspended")
    ada.hub("hold", "copy")
    assert managers_of(team.job("copy"), keys.HOLD) == ["hub-run"]


def test_a_job_that_takes_the_name_after_the_dry_run_is_not_adopted(ada, team, monkeypatch):
    call = Cluster.call

    async def overtaken(self, method, path, body=None, **options):
        if (method, path) == ("POST", JOBS.path(team.name)) and "dryRun" not in options["query"]:
            ada.create("train")
        return await call(self, method, path, body, **options)

    team.queue()
    monkeypatch.setattr(Cluster, "call", overtaken)
    assert "exists already" in ada.hub("run", "-d", "-f", ada.file(ada.job("train")), status=1).err
