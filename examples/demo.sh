#!/usr/bin/env bash
# Runs the examples in a throwaway sandbox. `hub sandbox demo` calls this.
set -euo pipefail
examples=$(dirname "$0")

hub() { "$HUB_PYTHON" -P -m hub "$@"; }
show() { printf '\n$ %s\n' "$*"; "$@"; }
sql() { printf '\n=> %s\n' "$1"; psql -X --pset=pager=off --pset=footer=off "$HUB_DATABASE_URL" -c "$1"; }

HUB_SANDBOX_DIR=$(mktemp -d)
export HUB_SANDBOX_DIR
trap 'hub sandbox down >/dev/null; rm -rf "$HUB_SANDBOX_DIR"' EXIT

echo "Starting a manager, two workers, Postgres and the hub. The nodes are simulated and execute nothing."
instructions=$(hub sandbox up --workers 2)
eval "$(grep '^ *export ' <<<"$instructions")"

show kubectl get multikueueclusters
show kubectl apply -f "$examples"
kubectl wait --for=jsonpath='{.status.active}'=1 job/train-whisper --timeout=60s >/dev/null
show kubectl get workloads
show kubectl --context worker1 get pods
show kubectl --context worker2 get pods
sql "SELECT job_name, state, cluster, message FROM report.workloads ORDER BY job_name"

show kubectl wait --for=condition=Complete jobs --all --timeout=90s
show kubectl get jobs
show kubectl get pods
sql "SELECT job_name, number, cluster, started_at::time(0), ended_at::time(0), outcome FROM report.attempts ORDER BY 4"
sql "SELECT at::time(3), state, message FROM report.transitions WHERE job_name = 'train-llama' ORDER BY id"

show hub sandbox down
printf '\nTo keep a sandbox running and try things yourself:\n\n  %q sandbox up\n' "$(type -P hub || echo "${HUB_PYTHON%/*}/hub")"
