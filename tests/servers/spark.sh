# A standalone master and two workers of one core each, so that a run has two executor processes.
# `$PROGRAMS/spark/bin/python` has PySpark.
VERSION=4.3.0
PORT=27077
URL=spark://127.0.0.1:$PORT
PYTHON=$PROGRAMS/spark/bin/python

install() {
    [[ ! -e $PROGRAMS/spark/$VERSION ]] || return 0
    command -v java >/dev/null || debian_install default-jre-headless
    python3 -m venv --clear "$PROGRAMS/spark"
    quietly "$PYTHON" -m pip install "pyspark==$VERSION" pandas pyarrow
    touch "$PROGRAMS/spark/$VERSION"
}

create() {
    mkdir conf
    # By default a master gives up on a run that has lost ten executors, and has a REST port.
    printf '%s\n' 'spark.deploy.maxExecutorRetries -1' 'spark.master.rest.enabled false' \
        'spark.worker.cleanup.enabled true' 'spark.worker.cleanup.interval 60' \
        'spark.worker.cleanup.appDataTtl 60' >conf/spark-defaults.conf
}

serve() {
    export PYSPARK_PYTHON=$PYTHON SPARK_LOCAL_IP=127.0.0.1 SPARK_CONF_DIR=$PWD/conf
    export SPARK_DAEMON_MEMORY=256m SPARK_DAEMON_JAVA_OPTS='-XX:+UseSerialGC -XX:TieredStopAtLevel=1'
    # shellcheck disable=SC2016
    exec bash -c '
        trap "kill \$(jobs -p); wait" EXIT
        "$0" org.apache.spark.deploy.master.Master --host 127.0.0.1 --port "$1" --webui-port 27080 &
        for n in 1 2; do
            "$0" org.apache.spark.deploy.worker.Worker --host 127.0.0.1 --webui-port "2708$n" \
                --cores 1 --memory 2g --work-dir "$PWD/worker-$n" "$2" &
        done
        wait' "$PROGRAMS/spark/bin/spark-class" "$PORT" "$URL"
}

answers() {
    curl --silent --fail --noproxy '*' --max-time 5 http://127.0.0.1:27080/json/ |
        grep '"aliveworkers" : 2'
}
