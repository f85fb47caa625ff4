from ado.measure.cpu.machine import from_sysctl, from_sysfs

KIB, MIB = 1 << 10, 1 << 20


def describe_cpus(root):
    """Two cores of two threads each, under one L3."""
    for cpu in range(4):
        core = f"{cpu % 2},{cpu % 2 + 2}"
        caches = [
            ("Data", 1, core, "48K"),
            ("Instruction", 1, core, "32K"),
            ("Unified", 2, core, "1024K"),
            ("Unified", 3, "0-3", "32M"),
        ]
        for index, cache in enumerate(caches):
            folder = root / f"cpu{cpu}/cache/index{index}"
            folder.mkdir(parents=True)
            for name, value in zip(("type", "level", "shared_cpu_list", "size"), cache, strict=True):
                (folder / name).write_text(f"{value}\n")


def test_a_shared_cache_counts_once(tmp_path):
    describe_cpus(tmp_path)
    assert from_sysfs(tmp_path, range(4)) == {"l1": 96 * KIB, "l2": 2 * MIB, "l3": 32 * MIB}


def test_only_the_caches_in_use_count(tmp_path):
    describe_cpus(tmp_path)
    one_core = {"l1": 48 * KIB, "l2": MIB, "l3": 32 * MIB}
    assert from_sysfs(tmp_path, [0, 2]) == from_sysfs(tmp_path, range(4), threads=1) == one_core


def test_a_level_with_no_size_is_absent(tmp_path):
    describe_cpus(tmp_path)
    (tmp_path / "cpu0/cache/index3/size").unlink()
    assert list(from_sysfs(tmp_path, [0])) == ["l1", "l2"]
    assert from_sysfs(tmp_path, [7]) == {}


def test_apple_silicon_adds_up_both_kinds_of_core():
    listing = "hw.nperflevels: 2\nhw.l2cachesize: 4194304\nhw.perflevel0.name: Performance\n" + "".join(
        f"hw.perflevel{kind}.{key}: {value}\n"
        for kind, cores, l1, l2 in ((0, 8, 128 * KIB, 12 * MIB), (1, 4, 64 * KIB, 4 * MIB))
        for key, value in (
            ("physicalcpu", cores), ("logicalcpu", cores),
            ("l1dcachesize", l1), ("l2cachesize", l2), ("cpusperl2", 4),
        )
    )  # fmt: skip
    assert from_sysctl(listing) == {"l1": 1280 * KIB, "l2": 28 * MIB}
    assert from_sysctl(listing, threads=1) == {"l1": 128 * KIB, "l2": 12 * MIB}


def test_an_intel_mac_has_one_kind_of_core():
    listing = "hw.physicalcpu: 4\nhw.l1dcachesize: 32768\nhw.l2cachesize: 262144\nhw.l3cachesize: 8388608"
    assert from_sysctl(listing) == {"l1": 128 * KIB, "l2": MIB, "l3": 8 * MIB}
