import numpy as np
import pytest
import schatten as st

ENTRIES = "1 1 1 0.5\n2 3 2 4.5\n"
ZERO_BASED_ENTRIES = "0 0 0 0.5\n1 2 1 4.5\n"


@pytest.fixture
def load(tmp_path):
    def load_text(text, **options):
        (tmp_path / "x.tns").write_text(text)
        return st.load(tmp_path / "x.tns", **options)

    return load_text


@pytest.mark.parametrize("entries", [ENTRIES, ZERO_BASED_ENTRIES])
@pytest.mark.parametrize(
    ("header", "shape"),
    [
        ("", (2, 3, 2)),
        ("% a comment\n\n# another\n", (2, 3, 2)),
        ("3\n4 3 2\n", (4, 3, 2)),
        ("# extended\n3 2\n4 3 2\n", (4, 3, 2)),
        ("3\n4 3 2\n2\n", (4, 3, 2)),
        ("4 3 2\n", (4, 3, 2)),
        ("sptensor\n3\n4 3 2\n2\n", (4, 3, 2)),
    ],
)
def test_reads_dialect(load, header, shape, entries):
    tensor = load(header + entries)
    assert (tensor.shape, tensor.absent) == (shape, "zero")
    assert tensor.coords.tolist() == [[0, 0, 0], [1, 2, 1]]
    assert tensor.values.tolist() == [0.5, 4.5]


def test_skips_comments_between_entries(load):
    assert load("1 1 2.5 # a\n% b\n\n2 2 1.5\n").values.tolist() == [2.5, 1.5]


def test_header_may_declare_the_index_base(load):
    tensor = load("sptensor indices-start-at-zero\n3\n4 4 4\n2\n" + ENTRIES)
    assert tensor.coords.tolist() == [[1, 1, 1], [2, 3, 2]]


def test_size_header_permits_an_empty_first_slice_with_indices_from_zero(load):
    assert load("2\n3 3\n0 1 0.5\n2 2 1.5\n").coords.tolist() == [[0, 1], [2, 2]]


def test_entries_without_a_value_column_are_ones(load):
    tensor = load("4\n2 2 3 5\n1 2 3 4\n1 2 3 5\n2 1 1 2\n")
    assert (tensor.shape, tensor.values.tolist()) == ((2, 2, 3, 5), [1, 1, 1])


def test_integer_values_are_read_and_repeated_floats_are_summed(load):
    assert load("1 1 3\n2 2 4\n").values.tolist() == [3, 4]
    assert load("1 1 3.0\n1 1 4\n").values.tolist() == [7]


def test_reads_dense_tensor_in_column_major_order(load):
    array = load("tensor\n3\n2 3 2\n" + "".join(f"{i}\n" for i in range(12)))
    np.testing.assert_array_equal(array, np.arange(12).reshape(2, 3, 2, order="F"))


def test_reads_shape_with_more_than_2_to_the_63_entries(load):
    tensor = load("1 1 1 1 1 1.0\n1605 4198 1631 4209 868131 2.0\n")
    assert tensor.shape == (1605, 4198, 1631, 4209, 868131)
    assert tensor.coords.tolist() == [[0] * 5, [1604, 4197, 1630, 4208, 868130]]


def test_tensor_without_entries_survives_save_and_load(tmp_path):
    st.save(tmp_path / "x.tns", np.full((2, 3), np.nan))
    tensor = st.load(tmp_path / "x.tns")
    assert (tensor.shape, tensor.nnz, tensor.absent) == ((2, 3), 0, "missing")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3 4\n1 2 3 5\n2 1 1 2\n", "entries 1 and 2 repeat their indices"),
        ("4 3 2 2\n" + ENTRIES, "the shape and the number of entries"),
        ("1 1 1 2\n0 1 1 3\n", "entry 2 has the index 0 in mode 0; .* from 0 or 1"),
        ("1 1.5 1 2\n", r"index 1\.5 in mode 1"),
        ("1 -1 1 2\n", "index -1 in mode 1"),
        ("3\n2 2 2\n" + ENTRIES, r"entry 2 has the index 3 .* shape \(2, 2, 2\)"),
        ("3 5\n4 3 2\n" + ENTRIES, "truncated: it ends at entry 2 of the 5"),
        ("3 1\n4 3 2\n" + ENTRIES, "2 entries, and its header declares 1"),
        ("2\n4 3\n" + ENTRIES, "4 fields; it must have 2 indices"),
        ("# a\n" + ENTRIES + "3 3\n", "line 4 has 2 fields, and line 2 has 4"),
        (ENTRIES.replace("4.5", "4,5"), "'4,5' in line 2 is not a number"),
        ("tensor\n2\n2 2\n1\n2\n3\n", r"3 values, and its shape \(2, 2\) requires 4"),
        ("ktensor\n2\n2 2\n1\n", "Tensor Toolbox ktensor"),
        ("sptensor\n" + ENTRIES, "number of modes"),
        ("%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 0.5\n", "Matrix Market"),
        ("# a comment\n", "no entry"),
    ],
)
def test_rejects_ambiguous_or_malformed_file(load, text, cause):
    with pytest.raises(ValueError, match=cause):
        load(text)
