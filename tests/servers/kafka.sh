# One Kafka broker that is its own controller. It has a plain listener, one that asks for TLS and
# SASL, and one that asks for the client.crt beside the authority's certificate.
VERSION=4.2.1
PORT=24092 SASL_PORT=24093 CERTIFICATE_PORT=24094 CONTROLLER_PORT=24095
URL=localhost:$PORT
JARS=$PROGRAMS/kafka-$VERSION
JAVA=(java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$JARS/*")

install() {
    [[ ! -d $JARS ]] || return 0
    command -v mvn >/dev/null || debian_install maven default-jre-headless
    cat >"$JARS.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>samovar</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$VERSION</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
POM
    quietly mvn --batch-mode --quiet --file "$JARS.xml" -DoutputDirectory="$JARS.partial" \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
    mv "$JARS.partial" "$JARS"
}

create() {
    certify client clientAuth
    cat "$TLS"/server.{key,crt} >server.pem
    local security=org.apache.kafka.common.security
    cat >server.properties <<SETTINGS
process.roles=broker,controller
node.id=1
log.dirs=$PWD/data
controller.quorum.voters=1@127.0.0.1:$CONTROLLER_PORT
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$PORT,SASL_SSL://127.0.0.1:$SASL_PORT,SSL://127.0.0.1:$CERTIFICATE_PORT,CONTROLLER://127.0.0.1:$CONTROLLER_PORT
advertised.listeners=PLAINTEXT://localhost:$PORT,SASL_SSL://localhost:$SASL_PORT,SSL://localhost:$CERTIFICATE_PORT
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PEM
ssl.keystore.location=$PWD/server.pem
ssl.truststore.type=PEM
ssl.truststore.location=$TLS/ca.crt
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=$security.plain.PlainLoginModule required user_$LOGIN="$PASSWORD";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=$security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=$security.scram.ScramLoginModule required;
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.dedupe.buffer.size=8388608
log.index.size.max.bytes=1048576
SETTINGS
    quietly "${JAVA[@]}" kafka.tools.StorageTool format --config server.properties \
        --cluster-id c2Ftb3Zhci10ZXN0cy0wMQ \
        --add-scram=SCRAM-SHA-{256,512}"=[name=$LOGIN,password=$PASSWORD]"
}

serve() {
    exec "${JAVA[@]}" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
        -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info kafka.Kafka server.properties
}

answers() {
    grep --quiet 'Kafka Server started' "$STATE.log"
}
