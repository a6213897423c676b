from support.builds import build
from support.history import add, run, run_json, states
from support.scale import moto, s3, shards, upload  # noqa: F401


def test_a_datasets_life_in_a_bucket(s3, source):  # noqa: F811
    photos, output = upload(source, f"{s3.root}/photos"), f"{s3.root}/dataset"
    build(photos, output)
    first = shards(output)
    add(source, "cat/000.png", look="edited")
    upload(source, photos)
    assert build(photos, output).decoded == 1
    assert run_json("diff", output)["changed"] == [{"key": "cat/000.png"}]

    run("pin", output)
    run("rollback", output)
    assert shards(output) == first
    assert run_json("prune", output, "--keep", 1)["removed"] == []
    run("prune", output, "--keep", 1, "--older-than", 0)
    assert states(output)[2] == "available"
    run("unpin", output, 2)
    run("prune", output, "--keep", 1, "--older-than", 0)
    assert states(output) == {1: "available", 2: "pruned", 3: "available"}
    run("verify", output)
    stored = s3.client.list_objects_v2(Bucket=s3.bucket, Prefix="dataset/versions/", Delimiter="/")
    assert len(stored["CommonPrefixes"]) == 1
