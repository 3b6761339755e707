"""A credential program: a shell script that records each run and then does what the test last told it."""

import json
import shlex
from datetime import UTC, datetime, timedelta

from hub.config import AccessProvider

V1 = "client.authentication.k8s.io/v1"


def after(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def printing(api_version=V1, **status):
    answer = {"apiVersion": api_version, "kind": "ExecCredential", "status": status}
    return f"printf %s {shlex.quote(json.dumps(answer))}"


def printing_identity(identity):
    return printing(clientCertificateData=identity.certificate.decode(), clientKeyData=identity.key.decode())


class LoginScript:
    def __init__(self, directory, name="cloud"):
        self.name = name
        self._script, self._record = directory / f"{name}.sh", directory / f"{name}.runs"
        self._record.touch()

    def does(self, commands):
        draft = self._script.with_suffix(".draft")
        draft.write_text(f"printf '%s\\n' \"$KUBERNETES_EXEC_INFO\" >> {self._record}\n{commands}\n")
        draft.rename(self._script)

    def runs(self):
        """The request of each."""
        return [json.loads(line) for line in self._record.read_text().split("\n")[:-1]]

    def settings(self, **exec_config):
        defaults = {"apiVersion": V1, "command": "sh", "args": [str(self._script)]}
        return {"name": self.name, "execConfig": defaults | exec_config}

    def provider(self, **exec_config):
        return AccessProvider.model_validate(self.settings(**exec_config))
