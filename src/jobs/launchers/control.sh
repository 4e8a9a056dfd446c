#!/bin/sh
# Starts, watches and ends one worker's part of a job. It runs in that worker's own folder, which holds
# payload/, and gains log, status, work/ (where the commands run) and out/ (what goes back).
# usage: sh payload/control.sh start|run SHARD SECONDS   |   poll | log | pack | stop

# Every process of this worker carries this in its environment, and no other does.
STRIDEWISE_WORKER=$(pwd -P)/

# Copies the job's output to the log with each secret hidden, up to the line that gives its status.
keep_log() {
  set -f
  IFS='
'
  while read -r line; do
    case $line in "stridewise-ended "*)
      echo "${line#* }" >status.new && mv status.new status
      return
      ;;
    esac
    for secret in ${STRIDEWISE_HIDDEN-}; do
      shown=
      while :; do
        case $line in *"$secret"*) ;; *) break ;; esac
        shown=$shown${line%%"$secret"*}'***'
        line=${line#*"$secret"}
      done
      line=$shown$line
    done
    printf '%s\n' "$line"
  done >>log
}

run() {
  mkdir -p work out
  uname -n >out/host
  echo $$ >pid
  shell=$(command -v bash || echo sh)
  export STRIDEWISE_WORKER STRIDEWISE_FOLDER="$PWD" SHARD_INDEX="$1"
  {
    timeout "$2" "$shell" payload/job.sh </dev/null
    printf '\nstridewise-ended %s\n' $?
  } 2>&1 | keep_log
  return "$(cat status)"
}

# The secrets come on standard input. gcloud may repeat a command, so only the first call starts the job.
start() {
  eval "$(cat)"
  mkdir started 2>/dev/null || return 0
  export STRIDEWISE_WORKER
  setsid sh payload/control.sh run "$@" </dev/null >>log 2>&1 &
  echo $! >pid
}

is_alive() { [ "$(readlink "/proc/$(cat pid 2>/dev/null)/cwd")" = "$(pwd -P)" ]; }

poll() {
  state=lost
  if is_alive; then state=running; fi
  if [ -f status ]; then state=$(cat status); fi
  printf '\nstridewise-state %s %s\n' "$state" "$(grep . log 2>/dev/null | tail -n 1 | cut -c 1-200)"
}

stop() {
  for _ in 1 2 3; do # a process may start another between the search and the signal
    processes=$(grep -lsF "STRIDEWISE_WORKER=$STRIDEWISE_WORKER" /proc/[0-9]*/environ | cut -d / -f 3)
    [ -n "$processes" ] || break
    # shellcheck disable=SC2086 # one word for each process
    kill -KILL $processes 2>/dev/null
  done
  return 0
}

case $1 in
  start) start "$2" "$3" ;;
  run) run "$2" "$3" ;;
  poll) poll ;;
  log) cat log ;;
  pack) stop && mkdir -p out && touch log && tar -cf results.tar log out ;;
  stop) stop ;;
  *) exit 64 ;;
esac
