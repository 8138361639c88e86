from experiments.studies import decoder


def test_four_bit_tables_decode_at_1_25_db_and_nothing_does_at_1():
    assert decoder.tables_decode(1.25, symmetric=True)
    assert not decoder.propagation_decodes(1.0)
