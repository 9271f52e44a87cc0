"""Small faults are caught, in products and attention for every type and depth, and healthy results pass."""

from harness import module
from test_verify import cases
from test_verify_faults import FaultCase

WEIGHTS = "f32 f16 bf16 q4_0 q4_1 q5_0 q5_1 q8_0 q2_K q3_K q4_K q5_K q6_K iq1_s iq2_xs iq3_s iq4_nl iq4_xs tq2_0 mxfp4"
PRODUCTS = [
    f"MUL_MAT(type_a={kind},m=16,n={n},k={k})" for kind in WEIGHTS.split() for n, k in ((1, 256), (1, 14336), (9, 4096))
]
PRODUCTS += [f"MUL_MAT(type_a={kind},m=64,n=1,k=1024,values=outliers)" for kind in ("f16", "q4_0", "q8_0", "q4_K")]
ATTENTION = [
    f"FLASH_ATTN_EXT(hs=64,nh=1,nr23=[2,1],nb=1,kv={kv},type_KV={kind},kv_view=0)"
    for kind, kv in (("f16", 256), ("f16", 16384), ("bf16", 1024), ("q8_0", 16384), ("q4_0", 256))
]
LARGE = [
    "MUL_MAT(type_a=q4_K,m=1000,n=100,k=1024)",
    "MUL_MAT_ID(type_a=q8_0,m=500,n=64,k=1024)",
    "OUT_PROD(m=200,n=200,k=128)",
    "CONV_2D(ne_input=[40,40,16,2],ne_kernel=[3,3,16,40])",
    "CONV_3D(N=2,IC=4,ID=10,IH=12,IW=14,OC=40,KD=3,KH=3,KW=3)",
    "CONV_TRANSPOSE_1D(ne_input=[300,64,1,1],ne_kernel=[4,40,64,1])",
    "CONV_TRANSPOSE_2D(ne_input=[20,20,16,1],ne_kernel=[3,3,40,16],stride=1)",
]


class Sensitivity(FaultCase):
    def expect(self, result, fault, *arguments, seeds=(1,)):
        for seed in seeds:
            rows = self.verify(module(fault), *arguments, "--seed", seed, status=int(result == "wrong"))
            others = [row["op_params"] + row["detail"] for row in rows if row["result"] != result]
            self.assertEqual(others, [], f"{fault} at seed {seed}")
        return rows

    def test_a_scale_that_is_one_percent_off_is_caught(self):
        texts = cases(*PRODUCTS, *ATTENTION)
        self.expect("pass", "", *texts, seeds=(1, 2))
        self.expect("wrong", "scale:*:-0.01", *texts, seeds=(2,))
        rows = self.expect("wrong", "scale:*:0.01", *texts)
        self.assertRegex(rows[10]["detail"], r"the outputs together are (1|0\.9\d*|1\.0\d*)% too large")

    def test_one_row_of_weights_or_of_the_result_is_caught(self):
        for fault in ("row:*:1", "column:*:1"):
            self.expect("wrong", fault, *cases(*PRODUCTS, *ATTENTION))

    def test_every_q4_0_case_fails_at_five_percent(self):
        rows = self.expect("wrong", "scale:MUL_MAT:0.05", "-o", "MUL_MAT", "-p", "type_a=q4_0,type_b=f32,.*o=1$")
        self.assertGreater(len(rows), 50)

    def test_a_few_zeroed_outputs_of_a_deep_product_are_caught_at_every_seed(self):
        self.expect("wrong", "zeros:MUL_MAT:32", "--case", "MUL_MAT(type_a=q4_0,m=4096,n=1,k=14336)", seeds=(1, 2, 3))

    def test_long_attention_has_a_narrow_tolerance(self):
        (row,) = self.expect("pass", "", "--case", ATTENTION[1])
        self.assertLess(float(row["tolerance"]), 0.05)

    def test_checksums_cover_every_output_of_a_large_result(self):
        for row in self.expect("pass", "", *cases(*LARGE)):
            self.assertGreater(int(row["checksummed"]), int(row["compared"]), row["op_name"])
            self.assertEqual(int(row["checksummed"]) + int(row["compared"]), int(row["outputs"]))
        self.expect("wrong", "point:*:1", *cases(*LARGE), seeds=(1, 2, 3))
        for fault in ("scale:*:0.01", "rowscale:*:0.1", "nan:*"):
            self.expect("wrong", fault, *cases(*LARGE))

    def test_full_finds_what_is_too_small_for_a_checksum(self):
        self.expect("wrong", "point:*:0.08", "--case", LARGE[0], "--full")

    def test_a_quantised_result_is_held_to_ggmls_quantiser(self):
        kinds = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "iq4_nl", "q4_K"]
        copies = [f"CPY(type_src={source},type_dst={kind})" for kind in kinds for source in ("f32", "bf16", kind)]
        texts = cases(*copies, *(f"SET_ROWS(type={kind},ne=[1024,8],r=8)" for kind in kinds))
        self.expect("pass", "", *texts, seeds=(1, 2, 3))
        for fault in ("scale:*:-0.01", "noise:*:0.1", "scale:*:0.01"):
            rows = self.expect("wrong", fault, *texts)
        searched = copies.index("CPY(type_src=f32,type_dst=iq4_nl)")
        self.assertRegex(
            rows[searched]["detail"], r"^wrong values: (\d+) of \1 blocks are not what ggml's quantiser gives"
        )
        (row,) = self.expect("wrong", "rowscale:*:0.01", "--case", copies[searched])
        self.assertIn("8 of 8 blocks of one row", row["detail"])
        self.expect("wrong", "rowscale:*:0.01", "--case", "CPY(type_src=f32,type_dst=q4_0,ne=[32,4,1,1])")
        self.expect("wrong", "bits:*:8", "--case", copies[0])
        self.expect("wrong", "noise:*:0.03", "--case", "CPY(type_src=f32,type_dst=q1_0)")
        self.expect("wrong", "bias:*:0.001", "--case", "SET_ROWS(type=q4_1,ne=[256,8],r=1)")  # in the other rows

    def test_a_few_lost_bits_are_caught_where_f16_is_allowed(self):
        chunked = cases(
            "GATED_DELTA_NET(head_count=4,head_size=64,n_seq_tokens=64,n_seqs=1)",
            "SSM_SCAN(d_state=128,head_dim=64,n_head=4,n_seq_tokens=64,n_seqs=1)",
            "SOLVE_TRI(ne_lhs=[100,100,1,1],ne_rhs=[40,100,1,1])",
        )
        self.expect("pass", "bits:*:11", *chunked, seeds=(1, 2))  # as many as f16 and TF32 have
        self.expect("wrong", "bits:*:8", *chunked, seeds=(1, 2))
        self.expect("wrong", "bits:*:10", *cases("GELU(ne_a=[128,2,2,2])", "GELU_QUICK(ne_a=[128,2,2,2])"))

    def test_one_percent_is_caught_in_bf16(self):
        texts = cases(*(f"{op}(type=bf16)" for op in ("ADD", "MUL", "ELU", "SIGMOID", "SOFTPLUS", "SGN")))
        self.expect("pass", "", *texts, seeds=(1, 2))
        for fault in ("scale:*:0.01", "scale:*:-0.01"):
            self.expect("wrong", fault, *texts)

    def test_positions_reach_far_and_the_cpu_still_passes(self):
        texts = cases(
            *(f"ROPE(ne_a=[128,2,64,1],mode={mode},freq_base={base})" for mode in (0, 2) for base in (10000, 1000000))
        )
        self.expect("pass", "", *texts, seeds=(1, 2, 3))
        self.expect("wrong", "scale:ROPE:0.002", *texts)

    def test_an_optimisers_moments_are_judged(self):
        (row,) = self.expect("pass", "", "--case", "OPT_STEP_ADAMW(ne=[10,5,4,3])")
        self.assertEqual(row["compared"], "1800")
        (row,) = self.expect("wrong", "moment:*", "--case", "OPT_STEP_ADAMW(ne=[10,5,4,3])")
        self.assertRegex(row["detail"], r"^wrong values in src3: 1 of 600 outputs are wrong; \[0,0,0,0\]")

    def test_large_values_show_an_overflow_of_f16(self):
        (row,) = self.csv("verify", "-b", "CPU", "--case", "FLASH_ATTN_EXT(hs=64,nb=1,values=large)", status=1)
        self.assertRegex(row["detail"], r"^overflow of f16: .*the largest input is (59\d\d\d|60000)$")
