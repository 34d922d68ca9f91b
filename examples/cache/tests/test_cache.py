from cache import Cache


def test_a_file_is_kept_while_there_is_room():
    cache = Cache(capacity=10)
    assert [cache.request(1, 4), cache.request(2, 6), cache.request(1, 4)] == [False, False, True]


def test_the_cache_keeps_within_its_capacity():
    cache = Cache(capacity=10)
    for name in range(20):
        cache.request(name % 7, 1 + name % 7)
        assert sum(size for _, _, size in cache.files.values()) == cache.used <= 10
