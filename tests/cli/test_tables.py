"""Tables as people save them give the same samples, or one message."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit.circuit import ParameterVector

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.cli.csv_table import Dialect, read_sheet
from qiskit_magic_bounds.cli.files import NumberFile
from qiskit_magic_bounds.model.parameters import split_parameters

VALUES = [[0.5, -1.25], [2.0, 0.125], [0.75, 3.5]]
BODY = "0.5,-1.25\n2,0.125\n0.75,3.5\n"
GERMAN = BODY.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, inputs=2, columns=None, name="data.csv", **dialect):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        parameters = split_parameters(list(ParameterVector("x", inputs)), None)
        return NumberFile(path, Dialect(**dialect), columns).samples(parameters)[0].tolist()

    return read


def saved(write, *arguments, **options):
    buffer = io.BytesIO()
    write(buffer, *arguments, **options)
    return buffer.getvalue()


SAME = {
    "plain": BODY,
    "header": "a,b\n" + BODY,
    "no final newline": BODY.strip(),
    "title": "Run 7 of 12\n\na,b\n" + BODY,
    "padded title": "Measurements,\n,\na,b\n" + BODY,
    "title and no header": "Measurements\n" + BODY,
    "title with a number": "Samples:,3\nDate,2027-01-02\na,b\n" + BODY,
    "units": "a,b\ncm,cm\n" + BODY,
    "header over two lines": '"a\n(cm)","b\n(cm)"\n' + BODY,
    "note below": "a,b\n" + BODY + "\nSource: our laboratory\n",
    "blank rows": "\n\n" + BODY.replace("\n", "\n,\n \n"),
    "comments": "# made on 2 January, 2027\n" + BODY.replace("\n", "\n# next\n"),
    "windows": ("a,b\n" + BODY).replace("\n", "\r\n"),
    "classic mac": BODY.replace("\n", "\r"),
    "byte-order mark": BODY.encode("utf-8-sig"),
    "utf-16": ("a,b\n" + BODY).replace(",", "\t").encode("utf-16"),
    "german": ("Länge, cm;Größe\n" + GERMAN).encode("cp1252"),
    "german, no header": GERMAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "semicolons and points": BODY.replace(",", ";"),
    "quoted decimal commas": '"0,5","-1,25"\n2,"0,125"\n"0,75","3,5"\n',
    "spaces after commas": BODY.replace(",", ", "),
    "aligned": "   a      b\n 0.5  -1.25\n 2     0.125 \n 0.75  3.5\n",
    "empty columns": ",a,b,\n" + "".join(f",{line},\n" for line in BODY.split()),
    "other numerals": "+.5,−1.25\n2E0,1.25e-1\n0.750,3.50\n",
    "savetxt": saved(np.savetxt, VALUES, header="a b"),
    "savetxt with commas": saved(np.savetxt, VALUES, header="a,b", delimiter=","),
    "inputs by name": "x[1],label,x[0]\n-1.25,1,0.5\n0.125,0,2\n3.5,1,0.75\n",
    "npy": saved(np.save, np.asfortranarray(VALUES, dtype=">f4")),
}


@pytest.mark.parametrize("units", ["[rad],[-]", "rad,deg", "(-),(%)", "-,rad"])
def test_units_do_not_hide_the_names_above_them(read, units):
    swapped = [row[::-1] for row in VALUES]
    assert read(f"x1,x0\n{units}\n{BODY}") == swapped
    assert read(f"a,b\n{units}\n{BODY}", columns="b,A") == swapped
    for names, cause in (("a,label", "looks like labels"), ("f10,f2", "out of order")):
        with pytest.raises(MagicBoundsError, match=cause):
            read(f"{names}\n{units}\n{BODY}")


@pytest.mark.parametrize("name", SAME)
def test_each_way_of_saving_gives_the_same_samples(read, name):
    assert read(SAME[name]) == VALUES


REFUSED = {
    "typo in the first row": (
        "0.5,-l.25\n2,0.125\n0.75,3.5\n",
        r"line 1 \(0.5, -l.25\) can be a sample",
    ),
    "first row missing": ("a,b\nNA,NA\n" + BODY, "line 2: column 1 .'a'. holds 'NA'"),
    "excel's error": (BODY + "#N/A,1\n" + BODY, "line 4: column 1 holds '#N/A'"),
    "empty cell": ("a,b\n0.5,\n" + BODY, "line 2: column 2 .'b'. has no value"),
    "cut short": (BODY + "0.25", "line 4 ends after 1 of 2"),
    "overflow": (BODY + "1e999,1\n", "line 4.*not a finite number"),
    "percent": ("5%,7%\n" + BODY, "line 1.*'5%'"),
    "second header": ("a,b\n" + BODY + "a,b\n" + BODY, "line 5"),
    "unquoted thousands": (BODY + "1,234.5,2\n", "line 4 has 3 cells"),
    "open quote": ('0.5,"1\n' + BODY, "line 1.*quotation mark"),
    "comma in doubt": ("a;b\n7;2\n1,234;5\n", "line 3: '1,234' can be 1.234 or 1234.*--decimal"),
    "point in doubt": ("0,5;2\n1.234;5\n", "line 2: '1.234' can be.*--decimal"),
    "two marks": ("0,5;2\n0.25;5\n", "line 2.*decimal mark ','"),
    "numeric header": (pd.DataFrame(VALUES).to_csv(index=False), "line 1 .*--header"),
    "years as header": ("2025,2026\n" + BODY, "line 1 .*--no-header"),
    "index": (pd.DataFrame(VALUES).to_csv(), "column 1 looks like an index.*--columns 2-3"),
    "index as wide as an input": ("1,0.5\n2,0.25\n3,0.1\n", "column 1 looks like an index"),
    "named labels": ("a,label\n0.5,1\n0.25,0\n", "column 2 .'label'. looks like labels"),
    "bare labels": ("0.5,1\n0.25,0\n0.1,1\n0.2,1\n", "column 2 looks like labels.*--columns 1-2"),
    "text": (BODY.replace("\n", ",setosa\n"), "column 3 holds text.*--columns 1-2"),
    "named and empty": ("a,b,c\n" + BODY.replace("\n", ",\n"), "column 3 .'c'. is empty"),
    "too wide": (BODY.replace("\n", ",0.1\n"), "columns number 3 and the inputs 2.*--columns"),
    "totals": (BODY.replace("\n", ",p\n") + "3.25,2.375,Total\n", "line 4 is marked 'Total'"),
    "empty": ("", "no rows of numbers"),
    "only a header": ("a,b\n", "no rows of numbers"),
    "workbook": (saved(np.savez, VALUES), "neither .npy nor text"),
    "short npy": (saved(np.save, VALUES)[:-4], "cut short"),
    "objects": (saved(np.save, np.array(VALUES, dtype=object)), "pickled"),
    "complex": (saved(np.save, np.array(VALUES) * 1j), "complex128"),
    "nan in npy": (saved(np.save, [[0.5, 1], [np.nan, 2]]), r"NaN .* \[1, 0\]"),
    "transposed npy": (saved(np.save, np.transpose(VALUES)), "columns number 3"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubt_is_refused_with_its_place(read, name):
    content, message = REFUSED[name]
    with pytest.raises(MagicBoundsError, match=f"data.csv: .*{message}"):
        read(content)


def test_a_pickle_is_not_loaded(read):
    with pytest.raises(MagicBoundsError, match="pickled"):
        read(pickle.dumps(np.array(VALUES)), name="data.npy")


def test_options_settle_each_doubt(read):
    frame = pd.DataFrame(VALUES)
    assert read(frame.to_csv(index=False), header=True) == VALUES
    assert read(frame.to_csv(index=False), header=False) == [[0, 1], *VALUES]
    assert read(frame.to_csv(), columns="2-3") == VALUES
    assert read("B,kind,A\n1.5,p,0.5\n2.5,q,1\n", columns="a,b") == [[0.5, 1.5], [1, 2.5]]
    assert read("7;2\n1,234;5\n", decimal=",") == [[7, 2], [1.234, 5]]
    assert read("7;2\n1,234;5\n", decimal=".") == [[7, 2], [1234, 5]]
    assert read("3,2\n" + BODY, skip_rows=1) == VALUES
    assert read(GERMAN.replace(";", " "), delimiter=" ") == VALUES
    assert read(saved(np.save, VALUES), inputs=1, columns="2") == [[-1.25], [0.125], [3.5]]


@pytest.mark.parametrize("labels", [[1, 0, 1], ["p", "q", "p"]])
@pytest.mark.parametrize("title", ["", "One, two, three\n"])
def test_choosing_columns_does_not_turn_a_numeric_header_into_a_sample(read, labels, title):
    text = title + pd.DataFrame(VALUES).assign(target=labels).to_csv(index=False)
    with pytest.raises(MagicBoundsError, match="--header"):
        read(text, columns="1-2")
    assert read(text, columns="1-2", header=True) == VALUES


def test_choosing_columns_does_not_hide_a_lost_cell(read):
    with pytest.raises(MagicBoundsError, match="line 3 ends after 2 of 3"):
        read("a,b,c\n0.5,1.5,1\n0.25,1\n0.1,0.2,0\n", columns="a,b")


def test_grouped_digits_are_read_where_the_mark_is_clear(read):
    assert read("1.234,5;1 000\n0,5;2\n") == [[1234.5, 1000], [0.5, 2]]
    assert read('"1,234.5",7\n0.5,2.5\n') == [[1234.5, 7], [0.5, 2.5]]


def test_one_column(read):
    column = [[0.5], [1.25]]
    for content in ("0.5\n1.25\n", "angle in rad\n0.5\n1.25\n", '"0,5"\n"1,25"\n'):
        assert read(content, inputs=1) == column
    assert read(saved(np.save, [0.5, 1.25]), inputs=1) == column
    assert read("0,5\n1,25\n", inputs=1, decimal=",") == column
    with pytest.raises(MagicBoundsError, match="--decimal comma"):
        read("x\n0,5\n1,25\n", inputs=1, header=False)


@pytest.mark.parametrize("columns", ["0-1", "1,3", "1,1", "c", "", "2-1", "1"])
def test_wrong_choices_of_columns(read, columns):
    with pytest.raises(MagicBoundsError, match="--columns"):
        read("a,b\n" + BODY, columns=columns)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.integers(1, 4).flatmap(
        lambda width: st.lists(
            st.lists(st.integers(-(10**7), 10**7), min_size=width, max_size=width),
            min_size=1,
            max_size=6,
        )
    ),
    st.sampled_from([1, 10, 1000, 10**6]),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (",", ","), (" ", ".")]),
    st.booleans(),
    st.sampled_from(["", "Title\n", "\n# 3 samples\n"]),
)
def test_what_pandas_writes_is_read_exactly_or_refused(rows, scale, marks, header, title):
    frame = (pd.DataFrame(rows) / scale).add_prefix("c")
    text = title + frame.to_csv(sep=marks[0], decimal=marks[1], header=header, index=False)
    if frame.shape[1] == 1 and marks[1] == "," != marks[0]:
        dialect = Dialect(decimal=",")
    else:
        dialect = Dialect()
    sheet = read_sheet(text.encode(), dialect)
    try:
        found = sheet.numbers(range(len(sheet.names)))
    except MagicBoundsError as error:
        assert scale >= 1000 and "--decimal" in str(error)
    else:
        assert found.tolist() == frame.to_numpy().tolist()


@pytest.mark.parametrize("units", ["-,-", "cm,-", "–,kg", "-,", "[-],[-]", "--,--"])
def test_units_written_as_dashes(read, units):
    assert read(f"A title\na,b\n{units}\n{BODY}") == VALUES


def test_columns_keep_their_names_above_dashes(read):
    assert read(f"x1,x0\ncm,-\n{BODY}") == [row[::-1] for row in VALUES]


@pytest.mark.parametrize(
    "text",
    [
        "-,-\n" + BODY,
        "a,b\n-,1\n" + BODY,
        f"a,b\n{BODY}-,-\n",
        "a,b,class\n-,-,cat\n" + BODY.replace("\n", ",dog\n"),
    ],
)
def test_other_dashes_are_missing_values(read, text):
    with pytest.raises(MagicBoundsError, match="holds '-'"):
        read(text, columns="1,2")
