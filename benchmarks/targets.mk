# BENCH holds flags for the scripts that time whole processes, such as BENCH="--runs 1 --shrink 100".
.PHONY: bench

bench: $(INSTALLED)
	$(BIN)/python benchmarks/peers.py $(BENCH)
	$(BIN)/python benchmarks/validation.py $(BENCH)
	$(BIN)/python benchmarks/rebuild.py $(BENCH)
	$(BIN)/python benchmarks/scale.py $(BENCH)
	$(BIN)/python benchmarks/cores.py $(BENCH)
	$(BIN)/python benchmarks/coco.py $(BENCH)
	$(BIN)/python benchmarks/shuffle.py
	$(BIN)/python benchmarks/mixing.py
	$(BIN)/python benchmarks/reader.py
