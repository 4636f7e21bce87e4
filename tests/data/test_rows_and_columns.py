"""Which rows and columns of a user's files count, and that `inspect` says so."""

import json

import pandas as pd
import pytest

import fairrec_gym
from fairrec_gym.data.files import read_log
from fairrec_gym.data.read_options import CatalogueOptions, ReadOptions
from fairrec_gym.data.side_files import read_groups, read_user_groups
from fairrec_gym.errors import InputError
from fairrec_gym.records.migrations import earlier_rules
from tests.data.test_exports import LOG, PAIRS, PURCHASES, catalogue, sizes
from tests.logs import CUSTOM

MAKERS = ["Ace", "Bay", "Cove"] * 20


def purchases(source, **options):
    return read_log(source, ReadOptions(feedback="implicit", **options))


def counts(dataset):
    return len(dataset.ratings), dataset.merged_rows, dataset.rows_left_out


@pytest.mark.parametrize("name", ["rating", "clicked"])
def test_every_row_is_a_purchase_if_columns_names_no_rating(name, write):
    log = purchases(write(f"user,item,{name}\na,x,1\na,y,\nb,x,\nb,y,0\n"), columns="user,item")
    assert counts(log) == (4, 0, 0)
    assert log.columns == {"user": "user", "item": "item"}


@pytest.mark.parametrize("given", [(1, 0), (1, 1), (0, 0)])
@pytest.mark.parametrize("blank", ["", "NA"])
@pytest.mark.parametrize("columns", [None, "user,item,rating"])
def test_answers_that_are_appended_to_purchases_add_their_hits(given, blank, columns, write):
    answers = pd.DataFrame({"user": "zoe", "item": PAIRS["item"][:2], "rating": given})
    text = pd.concat([PAIRS.assign(quantity=2), answers]).to_csv(index=False, na_rep=blank)
    assert counts(purchases(write(text), columns=columns)) == (len(PAIRS) + sum(given), 0, given.count(0))


def test_a_blank_click_is_a_miss_only_by_the_users_word(write):
    path = write("user,item,clicked\na,x,1\na,y,\nb,x,\nb,y,1\nb,y,1\n")
    with pytest.raises(InputError, match=r"line 3.*'clicked' is blank \(2 of 5 rows\).*blank_is_miss=true"):
        purchases(path)
    assert counts(purchases(path, blank_is_miss=True)) == (2, 1, 2)


@pytest.mark.parametrize("columns", [None, "user,item", "1,2,3"])
def test_what_was_returned_is_no_purchase(columns, write, triples):
    rows = "a,x,1 a,y,1 a,y,-1 b,x,3 b,x,-1 b,z,0 c,x,-1 d,x,0.1 d,x,0.2 d,x,-0.3"
    path = write("\n".join(["user,item,Qty", *rows.split()]))
    log = purchases(path, columns=columns)
    assert triples(log.ratings).keys() == {("a", "x"), ("b", "x")}
    assert (counts(log), len(log.ratings.items), log.columns["quantity"]) == ((2, 1, 7), 1, "Qty")
    assert counts(purchases(path, net_quantities=False)) == (6, 4, 0)


@pytest.mark.parametrize(("cell", "cause"), [("(1)", "line 3: the quantity '.1.' is not"), ("-1", "sum to")])
def test_quantities_that_cannot_be_used_are_refused(cell, cause, write):
    with pytest.raises(InputError, match=f"{cause}.*net_quantities=false"):
        purchases(write(f"user,item,quantity\na,x,1\na,x,{cell}\n"))


def test_a_return_is_not_set_against_a_quantity_that_reads_two_ways(write):
    with pytest.raises(InputError, match="line 2: the quantity '1,200' may be thousands"):
        purchases(write("user;item;quantity\na;x;1,200\na;x;-5\nb;x;1\n"))


def test_rows_without_ids_and_repeated_headers_are_counted(write):
    assert counts(purchases(write("user,item,note\na,x,\n,,lost\nuser,item,note\nb,x,\n"))) == (2, 0, 2)


@pytest.mark.parametrize("name", ["brand_name", "author_id", "ManufacturerID", "seller_name", "vendor-code"])
def test_the_usual_names_of_suppliers_are_found(name, inspect):
    facts = inspect(groups=catalogue(category="Toys", **{name: MAKERS}))
    assert (sizes(facts), facts["columns"]["group"]) == (dict.fromkeys(MAKERS, 20), name)


@pytest.mark.parametrize("rival", ["brand", "group", "supplier_id"])
def test_of_two_columns_that_could_be_the_supplier_the_user_chooses(rival, inspect):
    groups = catalogue(manufacturer_id=MAKERS, **{rival: ["National", "Private"] * 30})
    with pytest.raises(InputError, match=f"could be the group: 'manufacturer_id', '{rival}'.*group_columns="):
        inspect(groups=groups)
    assert sizes(inspect(groups=groups, group_columns="item,manufacturer_id")).keys() == set(MAKERS)


def test_a_users_group_is_not_mistaken_for_a_supplier():
    assert read_user_groups(pd.DataFrame({"user": ["a"], "group": "new", "seller_id": 1})) == {"a": "new"}


def test_inspect_names_the_columns_of_every_file(inspect):
    titles = catalogue(name="T", genre=MAKERS).rename(columns={"item": "sku"})
    people = pd.DataFrame({"customer": LOG["user"].unique(), "cohort": ["old", "new"] * 60})
    assert inspect(titles=titles, groups="genre", user_groups=people)["columns"] == {
        **{"user": "user", "item": "item", "rating": "rating"},
        **{"titles' item": "sku", "title": "name", "genres": "genre"},
        **{"user groups' user": "customer", "user group": "cohort"},
    }


@pytest.mark.parametrize("above", ["", "Our sales\n"])
def test_the_advice_on_an_unknown_header_works(above, write):
    path, line = write(above + "Member_no,Day,goods\n1,2015-07-21,p8\n2,2015-07-21,p9\n"), 1 + bool(above)
    with pytest.raises(InputError, match=f"column names. If it is, set skip_lines={line}. If it is data"):
        purchases(path, columns="1,3")
    assert purchases(path, columns="1,3", skip_lines=line).ratings.items.ids.tolist() == ["p8", "p9"]


@pytest.mark.parametrize("items", [2, 40, 6000])
def test_a_json_mapping_is_named_as_one(items, write):
    with pytest.raises(InputError, match=r"is one JSON object.*list of records"):
        read_groups(write(json.dumps({f"p{n}": "Ace" for n in range(items)}), "suppliers.json"))


def test_a_frame_saved_as_json_by_column_is_named_as_one_object(write):
    with pytest.raises(InputError, match="is one JSON object"):
        read_log(write(LOG[:9].to_json(), "log.json"))


@pytest.mark.parametrize("plain_rows", [0, 20_000])
def test_a_stray_byte_is_named_by_its_line_and_the_harm_of_another_encoding(plain_rows, write):
    rest = "p2,Ace\n" * plain_rows + "p3,Björk\np4,Åland\n"
    with pytest.raises(InputError, match=r"line 2 .* UTF-8 but for a stray byte .* would garble"):
        read_groups(write(b"item,supplier\np1,Ace\xe2\n" + rest.encode()))


def test_utf_8_that_is_read_as_cp1252_does_not_lead_to_latin_1(write):
    with pytest.raises(
        InputError, match=r"not cp1252 text. If the file is UTF-8, leave out group_encoding=.$"
    ):
        read_groups(write("item,supplier\np1,“Ace”\n"), CatalogueOptions(group_encoding="cp1252"))


@pytest.mark.slow
def test_a_run_of_format_3_opens_in_its_world(write, tmp_path):
    log = write(PAIRS.assign(quantity=0).to_csv(index=False))
    groups = write(catalogue(maker=MAKERS, brand=["National", "Private"] * 30).to_csv(), "groups.csv")
    rules = earlier_rules({"dataset": "custom"} | PURCHASES, 3)
    fairrec_gym.train(
        "quota", CUSTOM, steps=50, out=tmp_path / "run", ratings=log, groups=groups, **PURCHASES, **rules
    )
    record = json.loads((tmp_path / "run/run.json").read_text())
    keywords = {name: value for name, value in record["keywords"].items() if name not in rules}
    write(json.dumps(record | {"format": 3, "keywords": keywords}), "run/run.json")
    assert fairrec_gym.load_run(tmp_path / "run").scenario.visible.fingerprint == record["world"]


def test_format_3_keeps_its_purchases_and_suppliers(inspect):
    log = PAIRS.assign(quantity=0, rating=[None] * 100 + [1] * (len(PAIRS) - 100))
    groups = catalogue(manufacturer_id=MAKERS, brand=["National", "Private"] * 30)
    rules = earlier_rules({"dataset": "custom"} | PURCHASES, 3)
    facts = inspect(ratings=log, groups=groups, columns="user,item", **PURCHASES, **rules)
    assert (facts["ratings"], sizes(facts)) == (len(PAIRS) - 100, {"National": 30, "Private": 30})
