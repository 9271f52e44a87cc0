/* Cases as people paste them, and as testers of other years print them. */
#include <string.h>

#include "base/array.h"
#include "catalog/catalog.h"
#include "harness.h"
#include "node/node.h"
#include "selection/test_file.h"

#define CASE "ADD(type=f32,ne=[8,2,1,1])"
#define GREEN_OK "\x1b[1;32mOK\x1b[0m"

/* The cases, joined by spaces. The text lasts until the next call. */
static const char *found_in(const char *text, bool is_line)
{
    static char joined[1024];
    struct ggscope_case_list list = { 0 };
    struct ggscope_text out = { 0 };
    struct ggscope_error err;
    if ((is_line ? ggscope_case_list_add_line(&list, text, strlen(text), &err)
                 : ggscope_case_list_add_text(&list, text, &err)) != GGSCOPE_OK)
        ggscope_text_printf(&out, "error: %s", err.message);
    for (size_t i = 0; i < list.count; i++)
        ggscope_text_printf(&out, "%s%s(%s)", i ? " " : "", list.items[i].op, list.items[i].params);
    ggscope_copy_string(joined, sizeof joined, ggscope_text_string(&out));
    ggscope_text_free(&out);
    ggscope_case_list_free(&list);
    return joined;
}

static void a_whole_line_gives_its_case(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "  " CASE ": OK",
        "  " CASE ": FAIL\r\n",
        "  " CASE ": " GREEN_OK,
        "  " CASE ": ^[[1;31mFAIL^[[0m",
        "  " CASE ": [1;32mOK[0m",
        "\x1b[0m\x1b[K  " CASE ": \\033[1;31mNOT SUPPORTED\\033[0m",
        "\xe2\x90\x9b[0m" CASE,
        "  " CASE ": not supported [CUDA0, CPU] ",
        "[ADD] NMSE = 0.012345678 > 0.000000100   " CASE ": FAIL",
        "[ADD] ERR = 1.0 > 0.5 sentinel mismatch: sent_1   " CASE ": FAIL",
        "[ADD] NaN at index 3 (CUDA0=nan CPU=1.000000)   " CASE ": FAIL",
        "  " CASE ": [ADD] inf mismatch: CUDA0=inf CPU=1.0 FAIL",
        "  " CASE ":       720720 runs -     1.40 us/run -  48 kB/run - \x1b[1;34m  32.80 GB/s\x1b[0m",
        "2026-01-31T10:00:00.1234567Z 29:   " CASE ": OK",
        "> - `" CASE "`",
        "| " CASE " | 1.40 | 1.02 |",
        "\xef\xbb\xbf\xc2\xa0\xe2\x80\x9c" CASE "\xe2\x80\x9d",
        "ADD(type=f32,ne=\\[8,2,1,1\\])",
        "add (type=f32,ne=[8,2,1,1])",
        "./test-backend-ops -b CUDA0 -o '" CASE "'",
        "\"CUDA0\",\"ADD\",\"type=f32,ne=[8,2,1,1]\",\"test\",\"1\",\"test failed\",\"\"",
        "INSERT INTO test_backend_ops (op_name, op_params) VALUES ('ADD', 'type=f32,ne=[8,2,1,1]');",
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(lines); i++) {
        assert_string_equal(found_in(lines[i], false), CASE);
        assert_string_equal(found_in(lines[i], true), CASE);
    }
}

static void pasted_text_may_span_lines(void **state)
{
    (void)state;
    assert_string_equal(found_in("Failing tests:\n  " CASE "\n  SUM(ne=[3]): OK\n1/2 passed", false),
                        CASE " SUM(ne=[3])");
    assert_string_equal(found_in("ADD(type=f32,n\r\ne=[8,2,1,1]): FAIL", false), CASE);
    assert_string_equal(found_in("FUSED(SQR(dst=f32[2])+SQR(dst=f32[2])): OK", false),
                        "FUSED(SQR(dst=f32[2])+SQR(dst=f32[2]))");
}

static void other_lines_of_a_log_give_none(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "",
        GREEN_OK,
        "\x1b[1;31mFAIL\x1b[0m",
        "Backend 1/2: CUDA0",
        "  Device memory: 24102 MB (24102 MB free)",
        "ggml.c:1: GGML_ASSERT(ne00 == ne10) failed",
        "GGML_ASSERT(a->ne[0] % 2 == 0) failed",
        "#3  0x00007f in ggml_abort (file=0x1, line=2) at ggml.c:3",
        "ggml_vulkan: 0 = llvmpipe (LLVM 15) | uma: 0",
        ("# " CASE),
        "Skipping",
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(lines); i++)
        assert_string_equal(found_in(lines[i], true), "");
    assert_string_equal(found_in("- CONV_2D", true), "CONV_2D()");
    assert_contains(found_in("  ADD(type=f32,ne=[8,2", true), "does not end with \")\"");
    assert_contains(found_in(CASE " nr=[2]", false), "does not end with \")\"");
    assert_contains(found_in("Backend 1/2: CUDA0", false), "is not a case");
}

static void write_node(const char *text, struct ggscope_text *out)
{
    const struct ggscope_ggml *ggml = &harness_build()->ggml;
    struct ggscope_case_list list = { 0 };
    struct ggml_tensor *result = NULL;
    struct ggscope_node node;
    struct ggscope_error err;
    assert_ok(ggscope_case_list_add_text(&list, text, &err), &err);
    assert_ok(ggscope_catalog_build(ggml, harness_context(), list.items[0].op, list.items[0].params, &result, &err),
              &err);
    ggscope_node_capture(ggml, result, &node);
    ggscope_text_add(out, node.op);
    ggscope_node_format(&node, out);
    ggscope_case_list_free(&list);
}

static void assert_same_nodes(const char *const rows[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct ggscope_text written = { 0 }, meant = { 0 };
        write_node(rows[i][0], &written);
        write_node(rows[i][1], &meant);
        assert_string_equal(written.data, meant.data);
        ggscope_text_free(&written);
        ggscope_text_free(&meant);
    }
}

static void shapes_and_keys_may_be_spelt_freely(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        { "SQR(ne=64x5x4)", "SQR(ne=[64,5,4,1])" },
        { "SQR(ne=64 X 5\xc3\x97"
          "4)",
          "SQR(ne=[64,5,4,1])" },
        { "SQR(ne=64)", "SQR(ne=[64,1,1,1])" },
        { "MUL_MAT(TYPE_A=Q4_K,M=16,N=2,K=512,BS=2x3,PREC=F32)",
          "MUL_MAT(type_a=q4_K,m=16,n=2,k=512,bs=[2,3],prec=f32)" },
        { "SOFT_MAX(NE_A=[9,2],Mask=TRUE)", "SOFT_MAX(ne=[9,2],mask=1)" },
        { "FLASH_ATTN_EXT(type_k=q8_0,TYPE_V=q4_0)", "FLASH_ATTN_EXT(type_K=q8_0,type_V=q4_0)" },
        { "MUL_MAT(DST=F32[2,1],SRC0=Q4_k[256,2],SRC1=f32[256],PREC=F32)",
          "MUL_MAT(type_a=q4_K,m=2,n=1,k=256,prec=f32)" },
    };
    assert_same_nodes(rows, GGSCOPE_COUNT(rows));
    static const char *const bad[] = { "ne=64x", "ne=x5", "ne=1x2x3x4x5", "ne=0x5", "ne=" };
    for (size_t i = 0; i < GGSCOPE_COUNT(bad); i++)
        assert_int_equal(ggscope_catalog_check("SQR", bad[i], NULL), GGSCOPE_ERR_INPUT);
}

/* Each form that the tester has had since 2024 and no longer has, with the month in which it ended. */
static void keys_of_older_testers_keep_their_meaning(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        /* 2024-05 */
        { "MUL_MAT_ID(type_a=f16,type_b=f32,n_mats=4,id=2,m=16,n=3,k=256,v=0)",
          "MUL_MAT_ID(type_a=f16,n_mats=4,n_used=1,m=16,n=3,ids_offset=2)" },
        { "CONCAT(type=f32,ne=[10,10,10,10],b_ne2=9)", "CONCAT(ne_a=[10,10,10,10],ne_b_d=9,dim=2)" },
        /* 2024-06 */
        { "ROPE(type=f32,ne=[128,32,10,1],n_dims=128,mode=2,n_ctx=512,ff=1)", "ROPE(ne_a=[128,32,10,1],mode=2,ff=1)" },
        { "GELU(type=f32,ne=[128,10,10,10])", "GELU(ne_a=[128,10,10,10])" },
        /* 2024-11 */
        { "OPT_STEP_ADAMW(type=f32,ne=[10,5,4,3],alpha=0.001000,beta1=0.900000,beta2=0.999000,eps=0.000000,wd=0."
          "100000)",
          "OPT_STEP_ADAMW(ne=[10,5,4,3])" },
        { "RWKV_WKV(type=f32,head_count=32,head_size=64,n_seq_tokens=1,n_seqs=1)",
          "RWKV_WKV6(head_count=32,n_seq_tokens=1)" },
        /* 2025-03 */
        { "CPY(type_src=f16,type_dst=f32,ne=[256,2,3,4],permute=[0,2,1,3])",
          "CPY(type_src=f16,ne=[256,2,3,4],permute_src=[0,2,1,3])" },
        { "FLASH_ATTN_EXT(hs=64,nh=4,nr=4,kv=512,nb=3,mask=1,max_bias=0.000000,logit_softcap=0.000000,type_KV=f16,"
          "permute=[0,1,2,3])",
          "FLASH_ATTN_EXT(hsk=64,hsv=64,nh=4,nr23=[4,1],kv=512)" },
        /* 2025-07 */
        { "FLASH_ATTN_EXT(hsk=192,hsv=128,nh=4,nr=16,kv=512,nb=1,mask=1,prec=def,type_KV=q8_0)",
          "FLASH_ATTN_EXT(hsk=192,hsv=128,nh=4,nr23=[16,1],kv=512,nb=1,prec=def,type_K=q8_0,type_V=q8_0)" },
        { "SSM_SCAN(type=f32,d_state=16,d_inner=1024,n_seq_tokens=32,n_seqs=4)",
          "SSM_SCAN(head_dim=1,n_head=1024,n_seq_tokens=32,n_seqs=4)" },
        { "RMS_NORM_MUL(type=f32,ne=[64,5,4,3],eps=0.000001)", "MUL(ne=[64,5,4,3])" },
        /* 2025-09 */
        { "GET_ROWS(type=f16,n=256,m=5,r=4,b=7,v=1)", "GET_ROWS(type=f16,be1=7,v=1)" },
        { "SET_ROWS(type=f16,ne=[256,5,1,3],nr23=[1,1],r=1,v=0)",
          "SET_ROWS(type_dst=f16,type_idx=i64,ne=[256,5,1,3],r=1)" },
        /* 2025-11 */
        { "MUL_MAT(type_a=f16,type_b=f32,m=16,n=1,k=64,bs=[1,1],nr=[1,1],per=[0,1,2,3],v=1,o=1)",
          "MUL_MAT(type_a=f16,m=16,n=1,k=64,k_v=128)" },
        { "MUL_MAT_ID(type_a=f16,type_b=f32,n_mats=4,n_used=2,b=0,m=32,n=5,k=256,o=1)", "MUL_MAT_ID(type_a=f16)" },
        { "MUL_MAT_ID(type_a=f16,type_b=f32,n_mats=16,n_used=16,b=0,m=32,n=32,k=32,o=3)",
          "MUL_MAT_ID_FUSION(n_mats=16,n_used=16,n=32,k=32,o=3,mul=0)" },
        { "UPSCALE(type=f32,ne=[2,5,7,11],ne_tgt=[5,7,11,13],mode=257)",
          "UPSCALE(ne=[2,5,7,11],ne_tgt=[5,7,11,13],mode=bilinear|align_corners)" },
        { "MOE_EXPERT_REDUCE(n_embd=1024,n_tokens=5,n_expert_used=4)",
          "MOE_REDUCE(n_embd=1024,n_expert_used=4,n_tokens=5)" },
        /* 2025-12 */
        { "UPSCALE(type=f32,ne=[2,5,7,11],ne_tgt=[5,7,11,13],mode=bilinear,flags=align_corners)",
          "UPSCALE(ne=[2,5,7,11],ne_tgt=[5,7,11,13],mode=bilinear|align_corners)" },
        { "TOPK_MOE(ne=[8,22,1,1],n_expert_used=4,with_norm=0,delayed_softmax=1)",
          "TOPK_MOE(ne=[8,22],gating_func=2)" },
        { "ROPE_SET_ROWS(type=f16,type_idx=i64,ne=[128,32,1,100],mode=2)",
          "ROPE_SET_ROWS(ne_a=[128,32,1,100],mode=2)" },
    };
    assert_same_nodes(rows, GGSCOPE_COUNT(rows));
}

static void an_exported_node_is_read_as_the_tester_prints_it(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        { "MUL_MAT(name=kq-0,type=f32,ne=[4,2,1,1],op_params=[0:10],sources=f16[8,4,1,1]nb[2,32,128,128],f32[8,2,1,1])",
          "MUL_MAT(dst=f32[4,2],src0=f16[8,4],src0.nb=[2,32,128,128],src0.view=0,src1=f32[8,2],prec=f32)" },
        { "SILU(type=f32,ne=[8,1,1,1],op_params=[0:10],sources=f32[8,1,1,1])", "SILU(ne=[8])" },
        { "RMS_NORM(name=a,b(view),type=f32,ne=[8,1,1,1],op_params=[0:1056964608],sources=f32[8,1,1,1])",
          "RMS_NORM(ne=[8],eps=0.5)" },
        { "SET_ROWS(type=f16,ne=[8,9,1,1],op_params=[],sources=f32[8,2,1,1],i64[2,1,1,1],f16[8,9,1,1])",
          "SET_ROWS(type=f16,ne=[8,9],r=2)" },
        { "CPY(type=f16,ne=[8,1,1,1],op_params=[],sources=f32[8,1,1,1],f16[8,1,1,1])", "CPY(type_dst=f16,ne=[8])" },
        { "ARANGE(type=f32,ne=[2,1,1,1],op_params=[1:1073741824,2:1065353216],sources=)", "ARANGE(stop=2)" },
    };
    assert_same_nodes(rows, GGSCOPE_COUNT(rows));
    static const char *const bad[] = {
        "type=f32,ne=[8],op_params=[16:1],sources=f32[8]",
        "type=f32,ne=[8],op_params=[1],sources=f32[8]",
        "type=f32,ne=[8],op_params=[],sources=f32[8]nb[4]",
        "type=f32,op_params=[],sources=f32[8]",
        "ne=[8],op_params=[],sources=f32[8]",
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(bad); i++) {
        struct ggscope_error err;
        assert_int_equal(ggscope_catalog_check("SQR", bad[i], &err), GGSCOPE_ERR_INPUT);
        assert_contains(err.message, "exported node");
    }
}

static void export_tensor(const struct ggml_tensor *tensor, bool with_strides, struct ggscope_text *out)
{
    ggscope_text_printf(out, " %d", tensor->type);
    for (int i = 0; i < (with_strides ? 8 : 4); i++)
        ggscope_text_printf(out, " %lld", i < 4 ? (long long)tensor->ne[i] : (long long)tensor->nb[i - 4]);
}

static void export_node(const struct ggml_tensor *node, struct ggscope_text *out)
{
    int source_count = 0;
    while (source_count < GGSCOPE_MAX_SRC && node->src[source_count])
        source_count++;
    ggscope_text_printf(out, "%d", node->op);
    export_tensor(node, false, out);
    ggscope_text_printf(out, " %d", GGSCOPE_MAX_OP_PARAMS);
    for (int i = 0; i < GGSCOPE_MAX_OP_PARAMS; i++)
        ggscope_text_printf(out, " %d", node->op_params[i]);
    ggscope_text_printf(out, " %d", source_count);
    for (int i = 0; i < source_count; i++)
        export_tensor(node->src[i], true, out);
    ggscope_text_add(out, " -\n");
}

static void every_op_is_rebuilt_from_its_line_of_a_test_file(void **state)
{
    (void)state;
    const struct ggscope_ggml *ggml = &harness_build()->ggml;
    struct ggscope_text line = { 0 }, again = { 0 }, warnings = { 0 };
    struct ggscope_error err;
    const char *op;
    for (size_t i = 0; (op = ggscope_catalog_op_at(i)); i++) {
        struct ggscope_case_list list = { 0 };
        struct ggml_tensor *node = NULL;
        if (ggscope_catalog_is_fused(op, "") || !ggscope_catalog_has_op(ggml, op))
            continue;
        assert_ok(ggscope_catalog_build(ggml, harness_context(), op, "", &node, &err), &err);
        export_node(node, &line);
        assert_ok(ggscope_test_file_read(ggml, "file", line.data, &list, &warnings, &err), &err);
        assert_string_equal(list.items[0].op, op);
        assert_ok(ggscope_catalog_build(ggml, harness_context(), op, list.items[0].params, &node, &err), &err);
        export_node(node, &again);
        ggscope_case_list_free(&list);
        assert_string_equal(again.data, line.data);
        ggscope_text_truncate(&line, 0);
        ggscope_text_truncate(&again, 0);
    }
    assert_int_equal(warnings.size, 0);
    ggscope_text_free(&line);
    ggscope_text_free(&again);
    ggscope_text_free(&warnings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_line_gives_its_case),
        cmocka_unit_test(pasted_text_may_span_lines),
        cmocka_unit_test(other_lines_of_a_log_give_none),
        cmocka_unit_test(shapes_and_keys_may_be_spelt_freely),
        cmocka_unit_test(keys_of_older_testers_keep_their_meaning),
        cmocka_unit_test(an_exported_node_is_read_as_the_tester_prints_it),
        cmocka_unit_test(every_op_is_rebuilt_from_its_line_of_a_test_file),
    };
    return HARNESS_RUN(tests);
}
