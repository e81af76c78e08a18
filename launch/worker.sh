#!/usr/bin/env bash
# Runs on each worker of a TPU slice, for `bert-jax launch tpu`. gcloud repeats a command whose connection broke, so
# each verb is safe to repeat. Exit status 3 is a failure that repeating will not mend.
#
# In ~/.bert_jax: job/ is the unpacked bundle, `state` is "JOB WORD", and `lock` is held while anything is under way.
set -Eeuo pipefail
trap 'exit 3' ERR
mkdir -p ~/.bert_jax
cd ~/.bert_jax

note() { echo "$1 $2" >"state.$$" && mv "state.$$" state; }
is_busy() { ! flock --shared --nonblock lock true; }
labelled() { { tr '\r' '\n'; echo; } | sed -un "/[^ ]/s/^/$(hostname) /p"; }  # a progress bar has \r, and no end

# The word is new, installing, ready, running, stopped, lost (by a restart or a kill), or the exit status.
read_state() {
    local busy=false
    ! is_busy || busy=true  # asked first: the lock outlives the last note
    job=- word=new
    [[ ! -e state ]] || read -r job word <state
    case $busy,$word in
        true,stopped) word=running ;;
        false,running | false,installing) word=lost ;;
    esac
}

install_libraries() {
    rm -f installed
    python3 -m pip install --quiet --upgrade --target=tools uv  # uv also fetches a Python; the image's is too old
    tools/bin/uv venv --quiet --clear --python "$(cat job/python)" venv
    tools/bin/uv pip install --quiet --python venv/bin/python --requirement job/requirements.txt
    cat job/python job/requirements.txt >installed
}

read_state
case $1 in
    state)
        echo "$(hostname) $job $word"
        ;;
    install)  # JOB BUNDLE
        [[ $word != running ]] || { echo "$(hostname) is running a command." >&2; exit 3; }
        exec 9>lock
        flock --wait 900 9
        note "$2" installing
        rm -rf job
        mkdir -p job/files
        tar -xzmf ~/"$3" -C job
        cat job/python job/requirements.txt | cmp -s - installed || install_libraries
        note "$2" ready
        ;;
    start)  # JOB
        [[ $job == "$2" ]] || { echo "Another launch has taken $(hostname)." >&2; exit 3; }
        [[ $word == ready ]] || exit 0
        exec 9>lock
        flock --wait 30 9
        [[ $(cat state) == "$job ready" ]] || exit 0
        touch log
        wc -c <log >shown
        note "$job" running
        setsid bash job/worker.sh run </dev/null >>log 2>&1 &  # it inherits the lock
        echo $! >group
        ;;
    run)
        status=0
        bash job/command.sh || status=$?
        note "$job" $status
        ;;
    stop)  # SIGTERM makes a run save
        [[ $word == running ]] || exit 0
        note "$job" stopped
        kill -TERM -- "-$(cat group)" || true
        flock --wait 120 lock true || { kill -KILL -- "-$(cat group)"; flock --wait 60 lock true; }
        ;;
    news)  # what has been logged since the last time
        [[ -e shown ]] || exit 0
        from=$(cat shown) to=$(wc -c <log)
        head -c "$to" log | tail -c "+$((from + 1))" | labelled
        echo "$to" >shown
        ;;
    logs)  # LINES
        [[ ! -e log ]] || tail -n "$2" log | labelled | tail -n "$2"
        ;;
esac
