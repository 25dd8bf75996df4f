<!-- Only names the jars of the Pulsar broker that the tests start. Nothing is built. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tidegate</groupId>
  <artifactId>test-broker</artifactId>
  <version>1</version>
  <properties>
    <pulsar.version>4.2.4</pulsar.version>
  </properties>
  <!-- Pulsar's own choice of versions. Maven's would mix releases of Jackson, Netty and Log4j. -->
  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>org.apache.pulsar</groupId>
        <artifactId>pulsar</artifactId>
        <version>${pulsar.version}</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>
  <dependencies>
    <dependency>
      <groupId>org.apache.pulsar</groupId>
      <artifactId>pulsar-broker</artifactId>
      <version>${pulsar.version}</version>
    </dependency>
  </dependencies>
</project>
