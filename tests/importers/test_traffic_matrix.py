import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabriclab.importers.traffic_matrix import matrix_text, read_matrix
from fabriclab.model.errors import InputError
from fabriclab.model.topology import NodeFile

G = 10**9
CELLS = (("east", "west", 1200 * G), ("west", "east", 2_500_000_000))


def read(text):
    return read_matrix(NodeFile(text if isinstance(text, bytes) else text.encode(), "m.csv"), ["east", "west", "007"])


@pytest.mark.parametrize(
    "text",
    [
        matrix_text(CELLS),
        "east,west,1.2 Tbps\nwest,east,2500m",
        "\ufeffWeek 3, final;;\r\n;;\r\nSource;Destination;Rate (Gb/s)\r\nEast;WEST;1.200;\r\nwest;east;2,5\r\n;;\r\n",
        'sep=,\n#,Gbps,To,From,Notes\n1,"1,200",west,east,"big, really"\n2,2.5,east,west,\nTotal,1202.5\n',
        "# by hand\nsrc\tdst\trate\neast\twest\t1T\neast\twest\t200G\nwest\teast\t2.5E+00 G\n007\teast\t0\nAs of May\n",
        "All rates in Gbps\n,east,west,Total\neast,x,1200,1200\nwest,2.5,-,2.5\nTotal,2.5,1200,\n",
        ";from \\ to (Gbps);east;west\n;east;;1\u00a0200\n;west;2,50;\n",
        "400 Gbps fabric (Mbps)\nid,from,to,rate\n#1,east,west,1200000\n#2,west,east,2500\n",
        '"a\nnote";from;to;rate\n"big,\n19"" too";east;west;1.2T\n;west;east;2.5G\n',
        "label,from,to,rate\nNote,east,west,1.2T\nTotal,west,east,2.5G\nSubtotal,west,,2.5G\nTotal,,,1202.5G\n",
        "remarks,from,to,rate\ncomment,east,west,1T\nnotes,east,west,200G\nsum,west,east,2.5G\nNote,east,is busy\n",
        ",,east,west\nnote,east,,1.2T\nTotal,west,2.5G,\nTotal,,2.5G,1.2T\n",
        "to \\ from,east,west\neast,,2.5G\nwest,1.2T\n",
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(text):
    assert tuple(sorted(read(text))) == CELLS


def test_a_name_of_digits_stays_a_name():
    assert read(",east,007\neast,,1G\n") == (("east", "007", G),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to,rate\neast,wset,1G", "m.csv:2: 'wset' is not an endpoint.*did you mean 'west'"),
        ("east,wset,1G\nwest,east,1G", "m.csv:1: 'wset' is not an endpoint"),
        ("from,to,rate\n#REF!,west,1G\nwest,east,1G", "m.csv:2: '#REF!' is not an endpoint"),
        ("from,to,rate\neast,west,400", "m.csv:2: east to west: '400' has no unit"),
        ("from,to,rate (GB/s)\neast,west,400", "m.csv:2: .* could mean bytes or bits"),
        ("from;to;Gbps\neast;west;1,200", "m.csv:2: .* a decimal mark or a thousands separator"),
        ("from,to,Gbps\neast,west,1,5", "m.csv:2: '5' is under no heading"),
        (",east,west\neast,0,1,5G", "m.csv:2: '5G' is under no heading"),
        ("from,to,rate\neast,west,-1G", "m.csv:2: .* is not a rate"),
        ("from,to,rate\neast,west,n/a", "m.csv:2: .* is not a rate"),
        ("from,to,rate\neast,west,1G\n,007,1G", "m.csv:3: this row lacks a source"),
        ("from,to,rate\neast,west,1G\nwest east 1G", "m.csv:3: this row lacks a source"),
        ("from,to,peak rate,mean rate\neast,west,2G,1G", "m.csv:1: 'peak rate' and 'mean rate' could each be the rate"),
        (",west,West\neast,1G,1G", "m.csv:1: two columns are headed 'west'"),
        ("," * 2000, "m.csv:1: this row has more than the limit"),
        pytest.param("\n" * 250_001, "m.csv: this sheet has more than the limit of 250,000 lines", id="lines"),
        (
            'from,to,rate,note\neast,west,1G,"19 inch\nwest,east,9G,big\n',
            "m.csv:2: a quote in this row is never",
        ),
        ('from,to,rate,note\neast,west,1G,"19 inch\nwest,east,9G,"big"\n', "m.csv:2: a quote in this row is never"),
        ("In Gbps\nfrom,to,rate (TB/day)\neast,west,4", "m.csv:3: .* has no unit"),
        ("In Gbps\nfrom,to,rate,unit\neast,west,4,Tbps", "m.csv:3: .* has no unit"),
        ("label,from,to,rate\na,east,west,1G\nTotal,east,west,1G", "m.csv:3: this total for east to west may repeat"),
        ("label,from,to,rate\na,east,west,1G\nnote,west,eats,1G", "m.csv:3: 'eats' is not an endpoint"),
        ("from,to,rate\neast,west,1G\nTotal,west,east,1G", "m.csv:3: '1G' is under no heading"),
        ("from,to,rate\n", "holds no traffic"),
        ("", "m.csv:1: this is not a traffic matrix"),
        ("from,to,rate".encode("utf-16"), "save the file as UTF-8"),
    ],
)
def test_a_sheet_that_could_be_misread_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


PIECES = [*',;\t\n"#. -', "east", "west", "from", "to", "Gbps", "1", "200", "G", "e99", "\0", "Total"]


@given(st.sampled_from(["", "from,to,Gbps\neast,west,", "Gbps;east;west\neast;"]), st.lists(st.sampled_from(PIECES)))
def test_any_text_gives_rates_or_an_input_error(head, pieces):
    try:
        cells = read(head + "".join(pieces))
    except InputError as error:
        assert error.location.file == "m.csv" and error.cause
    else:
        assert cells and all(rate > 0 for _, _, rate in cells)
