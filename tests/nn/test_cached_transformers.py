from allentrain.nn import cached_transformers


def test_recording_and_an_archives_copies_hold_together_and_end_apart(tiny, tmp_path):
    name = tiny("bert")
    with cached_transformers.recording() as used:
        with cached_transformers.bundled(tmp_path / "none"):
            with cached_transformers.recording():
                assert cached_transformers.is_bundled()
            tokenizer = cached_transformers.get_tokenizer(name)
        assert not cached_transformers.is_bundled()
        model = cached_transformers.get(name)
    cached_transformers.get_tokenizer(name, do_lower_case=False)
    assert list(used.values()) == [tokenizer, model.config]
