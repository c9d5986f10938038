"""Shows that the check fails on kernels that deserve it: four of 0.1.0's, and some made for it."""

import json
import unittest
from pathlib import Path

from check import Result, examine, over_limits, over_record, read_records, tensor_core_flaws
from listing import Listing, disassemble
from walk import Operands, count_launch

HERE = Path(__file__).parent
OLD = HERE.parent.parent / "tests/fixtures/51c1848/machine_code"


def examine_old(op: str) -> Result:
    launches = map(json.loads, (OLD / "launches.jsonl").read_text().splitlines())
    return examine(OLD, next(one for one in launches if one["problem"].startswith(op)))


class ReleasedKernels(unittest.TestCase):
    def test_a_ragged_softmax_has_no_wide_store(self) -> None:
        self.assertIn("it writes 0% of its bytes by 128-bit stores", examine_old("log_softmax bf16").findings)

    def test_a_norm_of_f16_divides_exactly(self) -> None:
        self.assertRegex(" ".join(examine_old("layer_norm f16").findings), "IEEE division")

    def test_a_norm_of_f64_spills(self) -> None:
        self.assertIn("it uses local memory", examine_old("layer_norm f64").findings)

    def test_gelu_is_over_the_limits_and_the_record(self) -> None:
        gelu = examine_old("gelu bf16")
        self.assertEqual(gelu.findings, [])
        self.assertEqual(
            [line.split(":")[0] for line in over_limits(gelu.figures)], ["instructions", "integer"]
        )
        record = read_records(HERE / "records/compute.tsv")[gelu.problem]
        self.assertRegex(over_record(gelu.figures, record)[0], "instructions: .* more than 10% over")
        self.assertEqual(over_record(record, record), [])
        self.assertRegex(
            over_record({**record, "registers": 1.2 * record["registers"]}, record)[0], "registers"
        )

    def test_an_access_before_the_wait_is_found(self) -> None:
        text = disassemble(min(OLD.glob("*.cubin")))
        self.assertFalse(Listing(text).touches_memory_before_waiting())
        for altered in ("NOP", "@P0 ACQBULK"):
            self.assertTrue(Listing(text.replace("ACQBULK", altered)).touches_memory_before_waiting())


class TensorCores(unittest.TestCase):
    LINES = (
        "S2R R0, SR_TID.X",
        "IMAD R1, R0, 0x10, RZ",
        "MOV R3, 0x100",
        "MOV R2, R1",
        "LDGSTS.E.BYPASS.128 [R1], desc[UR4][R2.64]",
        "LDSM.16.M88.4 R4, [R1]",
        "HMMA.16816.F32 R8, R4, R6, RZ",
        "EXIT",
    )

    def flaws(self, old: str = "", new: str = "") -> str:
        text = "".join(f" /*00*/ {line} ;\n" for line in self.LINES).replace(old, new)
        return " ".join(tensor_core_flaws(count_launch(Listing(text), 1, 32, b"", Operands(0, []))))

    def test_each_flaw_is_found(self) -> None:
        self.assertEqual(self.flaws(), "")
        self.assertRegex(self.flaws("0x10,", "0x80,"), "bank conflicts")
        self.assertRegex(self.flaws("HMMA.16816.F32", "FFMA"), "nothing on tensor cores")
        self.assertRegex(self.flaws("BYPASS.128", "64"), "reads 0% of its bytes 16 at a time")


if __name__ == "__main__":
    unittest.main()
