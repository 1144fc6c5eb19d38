from nightlab.protocol import splits
from nightlab.protocol.settings import Data
from nightlab.protocol.tables import loading


def test_every_block_gets_both_labels_where_one_is_rare(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,y\n" + "".join(f"{x},{int(x % 25 == 0)}\n" for x in range(2000)))
    source = Data(path=str(path), target="y")
    table = loading.load(source, path)
    split = splits.split(table, source, 1, None)
    rows, most = splits.takeable(table, split, frozenset(), 1, "y")
    blocks = splits.deal(table, split, frozenset(), 1, most, 2, "y")
    assert 15 < most < 50 < rows
    assert all({row.values["y"] for row in block} == {0, 1} for block in blocks)
