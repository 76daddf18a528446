"""Functions and classes that travel by value, as those of a script or notebook do."""


def test_classes_and_exceptions_come_back_as_themselves(box):
    source = """
        import dataclasses, enum
        class Side(enum.Enum):
            PORT = 1
        @dataclasses.dataclass
        class Oar:
            side: Side
        class Crab(Exception):
            def __init__(self, oar, depth):
                super().__init__(f"caught at {depth}")
                self.oar = oar
        def main(oar):
            raise Crab(oar, 2)
        with oarsman.Executor(1) as pool:
            assert list(pool.map(Oar, Side)) == [Oar(Side.PORT)]
            assert pool.submit(lambda: main).result().__name__ == "main"
            try:
                pool.submit(main, Oar(Side.PORT)).result()
            except Crab as crab:
                print(crab, crab.oar.side is Side.PORT, "raise Crab(oar, 2)" in str(crab.__cause__))
    """
    assert box.script(source) == "caught at 2 True True\n"


def test_a_result_does_not_change_its_class(box):
    source = """
        FACTOR = 2
        class Model(Exception):
            made = 0
            def factor(self):
                return FACTOR
        def make():
            Model.made += 1
            return Model()
        def fail():
            raise make()
        with oarsman.Executor(1) as pool:
            pool.submit(make).result(), pool.submit(fail).exception()
            FACTOR = 3
            print(Model.made, Model().factor(), pool.submit(Model().factor).result())
    """
    assert box.script(source) == "0 3 3\n"


def test_each_call_sees_the_globals_of_its_submission(box):
    source = """
        scale, table = 1, [0]
        def helper(x):
            return x * scale
        def work(x=1):
            return helper(x)
        with oarsman.Executor(1) as pool:
            calls = [pool.submit(work)]
            scale = 2
            calls.append(pool.submit(work))
            work.__defaults__ = (2,)
            calls.append(pool.submit(work))
            def helper(x):
                return table[0]
            calls.append(pool.submit(work))
            table[0] = 9
            calls.append(pool.submit(work))
            print([it.result() for it in calls])
    """
    assert box.script(source) == "[1, 2, 4, 0, 9]\n"


def test_each_call_sees_the_closure_of_its_submission(single):
    def read():
        return number  # noqa: B023

    calls = []
    for number in range(5):  # noqa: B007
        calls.append(single.submit(read))
    assert [it.result() for it in calls] == [0, 1, 2, 3, 4]


def test_what_a_call_does_to_its_closure_reaches_no_later_submission(single):
    count, seen = 0, []

    def bump():
        nonlocal count
        count += 1
        return count

    def collect(x):
        seen.append(x)
        return len(seen)

    assert [single.submit(bump).result() for _ in range(3)] == [1, 1, 1]
    assert [single.submit(collect, 0).result() for _ in range(3)] == [1, 1, 1]
    assert [list(single.map(collect, "ab")) for _ in range(2)] == [[1, 2], [1, 2]]


def test_calls_see_what_the_initializer_set(box):
    source = """
        import os
        model, cache, scale = None, {}, 1
        def load(name):
            global model
            model = name * scale
            cache["pid"] = os.getpid()
        def work(x):
            return model, cache["pid"] == os.getpid(), x * scale
        with oarsman.Executor(2, initializer=load, initargs=("m",)) as pool:
            print(pool.submit(work, 1).result())
            scale = 5
            print(set(pool.map(work, [1] * 99)), model)
    """
    assert box.script(source) == "('m', True, 1)\n{('m', True, 5)} None\n"


def test_a_module_beside_the_script_is_found_from_another_folder(box, tmp_path):
    (tmp_path / "beside.py").write_text("import os\ndef where(): return os.getcwd(), os.environ['SHIP']")
    source = """
        import beside
        with oarsman.Executor(1, cwd="/", env={"SHIP": "Argo"}) as pool:
            print(*pool.submit(beside.where).result())
    """
    assert box.script(source) == "/ Argo\n"
