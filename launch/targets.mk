# Tests that need programs of their own. Go builds them, or Maven fetches them, under .cache/.
BEAM_VERSION = $(shell sed -n 's/^apache-beam==\([0-9.]*\).*/\1/p' requirements.lock)
GO_INSTALL = GOBIN="$(CURDIR)/.cache/bin" go install

.PHONY: test-fuser test-cluster test-flink test-prism test-gcs

test-fuser: $(INSTALLED) .cache/fuser
	$(BIN)/pytest -m fuser

# On Flink where its job server is given or Maven has it, and otherwise on Prism.
test-cluster: $(INSTALLED)
	if command -v java && $(BIN)/python launch/flink/cluster.py --fetch; \
	then $(MAKE) test-flink; else $(MAKE) test-prism; fi

test-flink: $(INSTALLED)
	$(BIN)/python launch/flink/cluster.py --fetch
	SHARDWRIGHT_TEST_RUNNER=flink $(LOOPBACK) $(BIN)/pytest -m cluster

test-prism: $(INSTALLED) .cache/bin/prism
	$(LOOPBACK) $(BIN)/pytest -m cluster

test-gcs: $(INSTALLED) .cache/bin/fake-gcs-server
	$(BIN)/pytest -m slow -k gcs

.cache/fuser: tests/support/fuser/pom.xml
	rm -rf $@ $@.partial
	mvn -q -B -f $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$@.partial"
	mv $@.partial $@

.cache/bin/prism: requirements.lock
	$(GO_INSTALL) github.com/apache/beam/sdks/v2/go/cmd/prism@v$(BEAM_VERSION)
	touch $@

.cache/bin/fake-gcs-server:
	$(GO_INSTALL) github.com/fsouza/fake-gcs-server@v1.56.1
