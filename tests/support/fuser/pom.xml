<!-- The libraries of Fuse.java. `make test-fuser` copies them to .cache/fuser. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>shardwright</groupId>
  <artifactId>fuser</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.beam</groupId>
      <artifactId>beam-sdks-java-core</artifactId>
      <version>2.77.0</version>
    </dependency>
  </dependencies>
</project>
