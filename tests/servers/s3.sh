# SeaweedFS as an S3 server, with the bucket `samovar`. The login is the access key, and the password
# the secret key. The next port serves the same over TLS.
VERSION=4.18
PORT=28333 SECURE_PORT=28334 MASTER_PORT=28335 VOLUME_PORT=28336 FILER_PORT=28337
URL=http://localhost:$PORT
WEED=$PROGRAMS/seaweedfs-$VERSION/bin/weed

install() {
    [[ ! -x $WEED ]] || return 0
    quietly micromamba create --yes --prefix "${WEED%/bin/*}" --override-channels \
        --channel conda-forge "seaweedfs=$VERSION"
}

create() {
    mkdir data
    cat >s3.json <<JSON
{ "identities": [{
    "name": "$LOGIN",
    "credentials": [{ "accessKey": "$LOGIN", "secretKey": "$PASSWORD" }],
    "actions": ["Admin", "Read", "Write", "List"]
}] }
JSON
}

# By default each gRPC port is 10,000 higher, among those that the system gives to clients.
serve() {
    exec "$WEED" server -dir=data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
        -master.port=$MASTER_PORT -master.port.grpc=$((MASTER_PORT + 10)) \
        -master.volumeSizeLimitMB=512 -volume.max=32 -volume.preStopSeconds=0 \
        -volume.port=$VOLUME_PORT -volume.port.grpc=$((VOLUME_PORT + 10)) \
        -filer -filer.port=$FILER_PORT -filer.port.grpc=$((FILER_PORT + 10)) \
        -filer.localSocket="$PWD/filer.sock" \
        -s3 -s3.config=s3.json -s3.port=$PORT -s3.port.grpc=$((PORT + 10)) -s3.port.iceberg=0 \
        -s3.port.https=$SECURE_PORT -s3.cert.file="$TLS/server.crt" -s3.key.file="$TLS/server.key" \
        -s3.localSocket="$PWD/s3.sock"
}

# Making the bucket fails once it is there. Storing an object shows that a volume is ready.
answers() {
    local put=(curl --silent --fail --noproxy '*' --max-time 5 --request PUT
        --aws-sigv4 aws:amz:us-east-1:s3 --user "$LOGIN:$PASSWORD"
        --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD')
    "${put[@]}" "http://127.0.0.1:$PORT/samovar" || true
    "${put[@]}" --data ready "http://127.0.0.1:$PORT/samovar/ready"
}
