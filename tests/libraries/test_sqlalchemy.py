"""An engine counts by its address, and says once that its rows do not."""

import warnings

import pytest
import sqlalchemy

import fingerprint as fp

pytestmark = pytest.mark.filterwarnings("ignore::fingerprint.CacheWarning")


def run(engine, statement):
    with engine.begin() as connection:
        result = connection.execute(sqlalchemy.text(statement))
        return result.scalar() if result.returns_rows else None


def test_an_engine_warns_once_and_keeps_its_key_through_use(tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/rows.db")
    with pytest.warns(fp.CacheWarning, match=r"rows\.db is keyed by its address") as seen:
        before = fp.hash_object(engine)
        run(engine, "create table t (x)")
        assert fp.hash_object(engine) == before
    assert [warning.filename for warning in seen] == [__file__]


def test_the_pin_that_the_warning_suggests_silences_it(tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/rows.db")
    with warnings.catch_warnings(action="error"):
        assert fp.hash_object(fp.pin(engine, "may")) != fp.hash_object(fp.pin(engine, "june"))


def test_the_address_and_options_count(tmp_path):
    first, second = (f"sqlite:///{tmp_path}/{name}.db" for name in "ab")
    engines = [
        sqlalchemy.create_engine(first),
        sqlalchemy.create_engine(second),
        sqlalchemy.create_engine(first, connect_args={"detect_types": 1}),
        sqlalchemy.create_engine(first, creator=lambda: 1),
        sqlalchemy.create_engine(first).execution_options(schema_translate_map={None: "other"}),
        sqlalchemy.create_engine(first),
    ]
    sqlalchemy.event.listen(engines[-1], "connect", lambda connection, record: None)
    assert len(set(map(fp.hash_object, engines))) == len(engines)


def test_a_database_in_memory_is_refused_once_it_can_hold_rows():
    engine = sqlalchemy.create_engine("sqlite://")
    fp.hash_object(engine)
    run(engine, "create table t (x)")
    with pytest.raises(fp.UnhashableError, match="in memory"):
        fp.hash_object(engine)


def test_a_call_sees_new_rows_in_an_sqlite_file(tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/rows.db")
    run(engine, "create table t (x)")
    count = fp.cached(lambda: run(engine, "select count(*) from t"))
    assert count() == 0
    run(engine, "insert into t values (1)")
    assert count() == 1
