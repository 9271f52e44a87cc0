/* Each op's definition against small answers that follow from its mathematics. */
#include "reference_subject.h"

#include "base/hash.h"
#include "node/layout.h"
#include "reference/job.h"
#include "reference/tolerance.h"

#include <stdio.h>

struct answer {
    const char *op;
    const char *params;
    const char *sources; /* in logical order, with "|" between sources */
    const char *result;
};

#define MUTATIONS 100 /* of each row */

#define ROW3 "dst=f32[3],src0=f32[3]"
#define PAIR "dst=f32[2],src0=f32[2],src1=f32[2]"
#define SQUARE "dst=f32[2,2],src0=f32[2,2]"
#define HALVES "dst=f32[1],src0=f32[2]"
#define ONE_BY_ONE "s0=1,s1=1,d0=1,d1=1"
#define ROPE "dst=f32[4],src0=f32[4],n_dims=4,freq_base=4,freq_scale=1,attn_factor=1,"
#define LN2 "0.69314718"
#define LN3 "1.09861229"

/* clang-format off */
static const struct answer answers[] = {
    { "ABS", ROW3, "-2 0 3", "2 0 3" },
    { "SGN", ROW3, "-2 0 3", "-1 0 1" },
    { "NEG", ROW3, "-2 0 3", "2 0 -3" },
    { "STEP", ROW3, "-2 0 3", "0 0 1" },
    { "RELU", ROW3, "-2 0 3", "0 0 3" },
    { "SQR", ROW3, "-2 0 3", "4 0 9" },
    { "SQRT", ROW3, "4 0 2.25", "2 0 1.5" },
    { "LOG", ROW3, "1 2 3", "0 " LN2 " " LN3 },
    { "EXP", ROW3, "0 " LN2 " " LN3, "1 2 3" },
    { "EXPM1", ROW3, "0 " LN2 " " LN3, "0 1 2" },
    { "SIN", ROW3, "0 1 -1", "0 0.841471 -0.841471" },
    { "COS", ROW3, "0 1 -1", "1 0.540302 0.540302" },
    { "FLOOR", ROW3, "-1.5 0.5 2", "-2 0 2" },
    { "CEIL", ROW3, "-1.5 0.5 2", "-1 1 2" },
    { "ROUND", ROW3, "-2.5 0.5 1.4", "-3 1 1" },
    { "TRUNC", ROW3, "-1.5 0.5 2", "-1 0 2" },
    { "SCALE", ROW3 ",scale=2,bias=1", "-2 0 3", "-3 1 7" },
    { "CLAMP", ROW3 ",min=-1,max=2", "-2 0 3", "-1 0 2" },
    { "TANH", ROW3, "0 " LN2 " 100", "0 0.6 1" },
    { "SIGMOID", ROW3, "0 " LN3 " -1000", "0.5 0.75 0" },
    { "SOFTPLUS", ROW3, "0 " LN2 " 1000", LN2 " " LN3 " 1000" },
    { "ELU", ROW3, "-" LN2 " 0 3", "-0.5 0 3" },
    { "LEAKY_RELU", ROW3 ",negative_slope=0.25", "-2 0 3", "-0.5 0 3" },
    { "XIELU", ROW3 ",alpha_n=2,alpha_p=3,beta=1,eps=0", "-" LN2 " 0 2", "-0.306853 0 14" },
    { "HARDSIGMOID", ROW3, "-4 1.5 4", "0 0.75 1" },
    { "HARDSWISH", ROW3, "-4 1.5 4", "0 1.125 4" },
    { "SILU", ROW3, "0 1 -1", "0 0.731059 -0.268941" },
    { "GELU", ROW3, "0 1 -1", "0 0.841192 -0.158808" },
    { "GELU_ERF", ROW3, "0 1 -1", "0 0.841345 -0.158655" },
    { "GELU_QUICK", ROW3, "0 1 -1", "0 0.845796 -0.154204" },
    { "REGLU", HALVES, "2 -3", "-6" },
    { "REGLU", HALVES ",swapped=1", "2 -3", "0" },
    { "SWIGLU", PAIR, "1 -1 | 2 10", "1.462117 -2.689414" },
    { "GEGLU", HALVES, "1 2", "1.682384" },
    { "GEGLU_ERF", HALVES, "1 2", "1.682689" },
    { "GEGLU_QUICK", HALVES, "1 2", "1.691592" },
    { "SWIGLU_OAI", PAIR ",alpha=" LN3 ",limit=1", "5 -1 | 5 0.5", "1.5 -0.375" },
    { "SWIGLU_CLAMP", PAIR ",limit=1", "5 -1 | -5 0.5", "-0.731059 -0.134471" },

    { "ADD", "dst=f32[4],src0=f32[4],src1=f16[2]", "1 2 3 4 | 10 20", "11 22 13 24" },
    { "ADD1", ROW3 ",src1=f32[1]", "1 2 3 | 10", "11 12 13" },
    { "ADD_ID", SQUARE ",src1=f32[2,2],src2=i32[2]", "1 2 3 4 | 10 20 30 40 | 1 -1", "31 42 3 4" },
    { "SUB", SQUARE ",src1=f32[1,2]", "1 2 3 4 | 10 20", "-9 -8 -17 -16" },
    { "MUL", SQUARE ",src1=bf16[2]", "1 2 3 4 | 10 20", "10 40 30 80" },
    { "DIV", PAIR, "1 3 | 4 -2", "0.25 -1.5" },
    { "SIGMOID_BACK", PAIR, "2 16 | 0 " LN3, "0.5 3" },
    { "SILU_BACK", PAIR, "2 1 | 0 1", "1 0.927671" },

    { "SUM", "dst=f32[1],src0=f32[2,2],src0.nb=[12,4,24,24],src0.view=0", "1 2 3 4", "10" },
    { "SUM_ROWS", "dst=f32[1,2],src0=f32[2,2]", "1 2 3 4", "3 7" },
    { "MEAN", "dst=f32[1,2],src0=f32[2,2]", "1 2 3 4", "1.5 3.5" },
    { "CUMSUM", ROW3, "1 2 3", "1 3 6" },
    { "COUNT_EQUAL", "dst=i64[1],src0=i32[3],src1=i32[3]", "1 2 3 | 1 0 3", "2" },
    { "REPEAT_BACK", "dst=f32[2],src0=f32[4,2]", "1 2 3 4 5 6 7 8", "16 20" },
    { "ARGMAX", "dst=i32[2],src0=f32[3,2]", "1 5 2 9 0 0", "1 0" },
    { "ARGSORT", "dst=i32[3],src0=f32[3]", "5 1 3", "1 2 0" },
    { "ARGSORT", "dst=i32[3],src0=f32[3],order=descending", "5 1 3", "0 2 1" },
    { "TOP_K", "dst=i32[2],src0=f32[4]", "1 9 2 7", "1 3" },

    { "NORM", "dst=f32[2],src0=f32[2],eps=12", "1 5", "-0.5 0.5" },
    { "RMS_NORM", "dst=f32[2],src0=f32[2],eps=3.5", "3 4", "0.75 1" },
    { "L2_NORM", SQUARE ",eps=1", "3 4 0.3 0.4", "0.6 0.8 0.3 0.4" },
    { "GROUP_NORM", "dst=f32[1,1,3],src0=f32[1,1,3],n_groups=2,eps=12", "1 5 7", "-0.5 0.5 0" },
    { "RMS_NORM_BACK", PAIR ",eps=0", "1 0 | 2 2", "0.25 -0.25" },

    { "SOFT_MAX", "dst=f32[2],src0=f32[2],scale=0.5", "0 2.19722458", "0.25 0.75" },
    { "SOFT_MAX", ROW3 ",src1=f32[3],src2=f32[1],scale=1", "0 0 9 | 0 " LN2 " -inf | 0", "0.25 0.5 0" },
    /* Three heads have slopes 1/4 and 1/16, then 1/2. */
    { "SOFT_MAX", "dst=f32[2,1,3],src0=f32[2,1,3],src1=f32[2],scale=1,max_bias=4", "0 0 0 0 0 0 | 0 4",
      "0.268941 0.731059 0.437823 0.562177 0.119203 0.880797" },
    { "SOFT_MAX_BACK", PAIR ",scale=2", "4 0 | 0.25 0.75", "1.5 -1.5" },

    /* The two pairs turn by the position and by half of it. */
    { "ROPE", ROPE "src1=i32[1],mode=normal", "1 0 0 1 | 2", "-0.416147 0.909297 -0.841471 0.540302" },
    { "ROPE", ROPE "src1=i32[1],mode=neox", "1 0 0 1 | 2", "-0.416147 -0.841471 0.909297 0.540302" },
    { "ROPE", ROPE "src1=i32[1],src2=f32[2]", "1 0 1 0 | 2 | 2 1", "0.540302 0.841471 0.540302 0.841471" },
    { "ROPE", ROPE "src1=i32[4],mode=mrope,section0=1,section2=1", "1 1 0 0 | 0 9 2 9", "1 0.540302 0 0.841471" },
    { "ROPE", ROPE "src1=i32[4],mode=imrope,section0=1,section1=1", "1 1 0 0 | 0 2 9 9", "1 0.540302 0 0.841471" },
    { "ROPE_BACK", ROPE "src1=i32[1]", "1 0 0 1 | 2", "-0.416147 -0.909297 0.841471 0.540302" },
    { "TIMESTEP_EMBEDDING", "dst=f32[5],src0=f32[1],dim=5,max_period=4", "2", "-0.416147 0.540302 0.909297 0.841471 0" },

    { "CPY", "dst=i32[2,2],src0=f32[4]", "1.9 -1.9 0 7", "1 -1 0 7" },
    { "CONT", "dst=f32[4],src0=f32[2,2],src0.nb=[8,4,16,16],src0.view=0", "1 2 3 4", "1 2 3 4" },
    { "DUP", ROW3, "1 2 3", "1 2 3" },
    { "SLEEP", ROW3, "1 2 3", "1 2 3" },
    { "REPEAT", "dst=f32[4,2],src0=f32[2]", "1 2", "1 2 1 2 1 2 1 2" },
    { "CONCAT", "dst=f32[3,2],src0=f32[2,2],src1=f32[1,2],dim=0", "1 2 3 4 | 5 6", "1 2 5 3 4 6" },
    { "SET", SQUARE ",src1=f32[1,2],nb1=8,offset=4", "1 2 3 4 | 10 20", "1 10 3 20" },
    { "ACC", SQUARE ",src1=f32[1,2],nb1=8,offset=4", "1 2 3 4 | 10 20", "1 12 3 24" },
    { "DIAG", "dst=f32[2,2],src0=f32[2]", "1 2", "1 0 0 2" },
    { "DIAG_MASK_INF", SQUARE, "1 2 3 4", "1 -inf 3 4" },
    { "DIAG_MASK_ZERO", ROW3 ",n_past=1", "1 2 3", "1 2 0" },
    { "TRI", SQUARE ",tri_type=upper_diag", "1 2 3 4", "1 2 0 4" },
    { "TRI", SQUARE ",tri_type=lower", "1 2 3 4", "0 0 3 0" },
    { "FILL", ROW3 ",value=7", "1 2 3", "7 7 7" },
    { "ARANGE", "dst=f32[3],start=1,stop=6,step=2", "", "1 3 5" },
    { "PAD", "dst=f32[4],src0=f32[2],lp0=1,rp0=1", "1 2", "0 1 2 0" },
    { "PAD", "dst=f32[4],src0=f32[2],lp0=1,rp0=1,circular=1", "1 2", "2 1 2 1" },
    { "PAD_REFLECT_1D", "dst=f32[6],src0=f32[3],p0=2,p1=1", "1 2 3", "3 2 1 2 3 2" },
    { "ROLL", ROW3 ",shift0=1", "1 2 3", "3 1 2" },
    { "GET_ROWS", SQUARE ",src1=i32[2]", "1 2 3 4 | 1 1", "3 4 3 4" },
    { "GET_ROWS_BACK", SQUARE ",src1=i32[2]", "1 2 3 4 | 1 1", "0 0 4 6" },
    { "SET_ROWS", "dst=f32[1,3],src0=f32[1,2],src1=i64[2],src2=f32[1,3]", "8 9 | 2 0 | 1 2 3", "9 2 8" },
    { "SET_ROWS", "dst=i32[2],src0=f32[2],src1=i32[1],src2=i32[2]", "1.9 -1.9 | 0 | 5 5", "1 -1" },
    { "WIN_PART", "dst=f32[1,2,2,2],src0=f32[1,3,1],w=2", "1 2 3", "1 2 0 0 3 0 0 0" },
    { "WIN_UNPART", "dst=f32[1,3,1],src0=f32[1,2,2,2],w=2", "1 2 0 0 3 0 0 0", "1 2 3" },
    { "GET_REL_POS", "dst=f16[1,2,2],src0=f16[1,3]", "1 2 3", "2 1 3 2" },
    { "ADD_REL_POS", "dst=f32[4],src0=f32[4],src1=f32[2],src2=f32[2]", "1 1 1 1 | 1 2 | 10 20", "12 13 22 23" },

    { "MUL_MAT", SQUARE ",src1=f32[2,2]", "1 2 3 4 | 1 0 1 10", "1 3 21 43" },
    { "MUL_MAT", "dst=f32[1,1,4],src0=f32[1,1,2],src1=f32[1,1,4]", "1 10 | 1 2 3 4", "1 2 30 40" },
    { "MUL_MAT_ID", "dst=f32[1,3],src0=f32[2,1,2],src1=f32[2],src2=i32[3]", "1 2 3 4 | 1 10 | 1 -1 0", "43 0 21" },
    { "OUT_PROD", SQUARE ",src1=f32[2,2]", "1 2 3 4 | 1 0 1 10", "4 6 30 40" },
    { "SOLVE_TRI", "dst=f32[1,2],src0=f32[2,2],src1=f32[1,2]", "2 0 1 4 | 4 14", "2 3" },

    { "CONV_2D", "dst=f32[2,1],src0=f16[2,2],src1=f32[3,2]," ONE_BY_ONE, "1 2 3 4 | 1 0 2 0 10 0", "41 34" },
    { "CONV_2D", "dst=f32[2],src0=f32[2,1,2],src1=f32[3,1,2],s0=2,s1=1,p0=1,d0=2,d1=1", "1 2 10 20 | 9 3 9 9 5 9", "106 53" },
    { "CONV_2D_DW", "dst=f32[1,1,2],src0=f32[2,1,1,2],src1=f32[2,1,2]," ONE_BY_ONE, "1 2 3 4 | 1 1 10 10", "3 70" },
    { "CONV_3D", "dst=f32[1,1,1,4],src0=f32[1,1,2,2],src1=f32[1,1,2,2],s2=1,d2=1,ic=1,n=2,oc=2," ONE_BY_ONE,
      "1 2 3 4 | 1 0 0 10", "1 3 20 40" },
    { "CONV_TRANSPOSE_1D", "dst=f32[5],src0=f32[3],src1=f32[2],s0=2,d0=1", "1 2 3 | 1 10", "1 2 13 20 30" },
    { "CONV_TRANSPOSE_2D", "dst=f32[2,2],src0=f32[2,1],src1=f32[1,2],stride=1", "1 2 | 1 10", "1 2 10 20" },
    { "SSM_CONV", "dst=f32[1,2],src0=f32[3],src1=f32[2]", "1 2 3 | 1 10", "21 32" },
    { "IM2COL", "dst=f32[2,3],src0=f32[2],src1=f32[2],p0=1," ONE_BY_ONE, "0 0 | 1 2", "0 1 1 2 2 0" },
    { "IM2COL", "dst=f32[2,2,1],src0=f32[1,2],src1=f32[2,2],is_2D=1," ONE_BY_ONE, "0 0 | 1 2 3 4", "1 3 2 4" },
    { "IM2COL_3D", "dst=f32[2,1,1,2],src0=f32[1,1,2],src1=f32[1,1,3],s2=1,d2=1,ic=1," ONE_BY_ONE, "0 0 | 1 2 3", "1 2 2 3" },
    { "IM2COL_BACK", "dst=f32[3],src0=f32[2,2],src1=f32[2]," ONE_BY_ONE, "1 2 10 20 | 0 0", "1 12 20" },
    { "COL2IM_1D", "dst=f32[3],src0=f32[2,2],s0=1,oc=1", "1 2 10 20", "1 12 20" },
    { "POOL_1D", "dst=f32[2],src0=f32[3],pool=avg,k0=2,s0=2,p0=1", "2 4 8", "2 6" },
    { "POOL_2D", "dst=f32[2],src0=f32[3],pool=avg,k0=2,k1=1,s0=2,s1=1,p0=1", "2 4 8", "1 6" },
    { "POOL_2D", "dst=f32[1],src0=f32[2,2],pool=max,k0=2,k1=2,s0=2,s1=2", "-4 -1 -2 -3", "-1" },
    { "POOL_2D_BACK", "dst=f32[3],src0=f32[2],src1=f32[3],pool=max,k0=2,k1=1,s0=1,s1=1", "1 10 | 0 5 0", "0 11 0" },
    { "UPSCALE", "dst=f32[4],src0=f32[2],mode=nearest", "0 4", "0 0 4 4" },
    { "UPSCALE", "dst=f32[4],src0=f32[2],mode=bilinear", "0 4", "0 1 3 4" },
    { "UPSCALE", "dst=f32[3],src0=f32[2],mode=bilinear|align_corners", "0 4", "0 2 4" },
    { "UPSCALE", "dst=f32[2],src0=f32[4],mode=bilinear|antialias", "7 7 14 0", "8 7" },
    { "UPSCALE", "dst=f32[5],src0=f32[3],mode=bicubic|align_corners", "0 32 0", "0 19 32 19 0" },

    { "FLASH_ATTN_EXT", "dst=f32[1,1,2],src0=f32[1,2],src1=f16[1,2],src2=f16[1,2],src3=f16[2,2],scale=" LN3,
      "1 1 | 0 1 | 4 8 | 0 0 0 -inf", "7 4" },
    { "FLASH_ATTN_EXT", "dst=f32[1,2],src0=f32[1,1,2],src1=f16[1],src2=f16[1],src4=f32[2],scale=1", "1 1 | 0 | 8 | 0 " LN3, "4 2" },
    { "FLASH_ATTN_EXT", "dst=f32[1],src0=f32[1],src1=f16[1,2],src2=f16[1,2],scale=1,logit_softcap=" LN3, "1 | 0 100 | 4 8", "7" },
    { "LIGHTNING_INDEXER", "dst=f32[2],src0=f32[1,2],src1=f32[1,1,2],src2=f32[2],src3=f16[2]", "1 -1 | 2 -3 | 10 100 | 1 0", "21 300" },
    { "TOP_K_MASK", "dst=f32[4],src0=f32[4],src1=i32[2],src2=f32[4],src4=i32[1]", "1 2 3 4 | 0 1 | -inf 0 0 0 | 3", "-inf 2 -inf 4" },
    { "DSV4_HC_PRE", "dst=f32[2],src0=f32[2,2],src1=f32[2]", "1 2 3 4 | 1 10", "31 42" },
    { "DSV4_HC_POST", "dst=f32[1,2],src0=f32[1],src1=f32[1,2],src2=f32[2],src3=f32[2,2]", "100 | 1 10 | 1 2 | 1 2 3 4", "131 242" },
    { "DSV4_HC_COMB", "dst=f32[2,2],src0=f32[8],src1=f32[3],src2=f32[8],n_iter=1", "0 0 0 0 0 0 0 1 | 0 0 " LN3 " | 0 0 0 0 0 0 0 0",
      "0.666667 0.4 0.333333 0.6" },

    /* Two tokens of size one: both outputs, then the state. */
    { "RWKV_WKV6", "dst=f32[1,3],src0=f32[1,1,2],src1=f32[1,1,2],src2=f32[1,1,2],src3=f32[1],src4=f32[1,1,2],src5=f32[1]",
      "1 2 | 3 4 | 1 2 | 10 | 0.5 0.5 | 2", "32 168 10" },
    { "GATED_LINEAR_ATTN", "dst=f32[1,3],src0=f32[1,1,2],src1=f32[1,1,2],src2=f32[1,1,2],src3=f32[1,1,2],src4=f32[1],scale=3",
      "1 2 | 3 4 | 1 2 | 0.5 0.5 | 2", "12 60 10" },
    { "RWKV_WKV7", "dst=f32[1,2],src0=f32[1],src1=f32[1],src2=f32[1],src3=f32[1],src4=f32[1],src5=f32[1],src6=f32[1]",
      "2 | 0.5 | 3 | 4 | 1 | 10 | 2", "66 33" },
    { "SSM_SCAN", "dst=f32[2],src0=f32[1,1,1,2],src1=f32[1],src2=f32[1],src3=f32[1],src4=f32[1],src5=f32[1],src6=i32[1]",
      "9 4 | 1 | 0 | -1 | 1 | 2 | 1", "5.386294 2.693147" },
    { "GATED_DELTA_NET", "dst=f32[1,2],src0=f32[1],src1=f32[1],src2=f32[1],src3=f32[1],src4=f32[1],src5=f32[1],snapshots=1",
      "3 | 2 | 10 | -" LN2 " | 0.5 | 4", "24 8" },

    { "CROSS_ENTROPY_LOSS", "dst=f32[1],src0=f32[2,2],src1=f32[2,2]", "0 0 0 " LN3 " | 1 0 1 0", "1.039721" },
    { "CROSS_ENTROPY_LOSS_BACK", "dst=f32[2],src0=f32[1],src1=f32[2],src2=f32[2]", "4 | 0 " LN3 " | 1 0", "-3 3" },
    { "OPT_STEP_SGD", PAIR ",src2=f32[2]", "8 4 | 2 -2 | 0.5 0.5", "5 4" },
    { "OPT_STEP_ADAMW", "dst=f32[1],src0=f32[1],src1=f32[1],src2=f32[1],src3=f32[1],src4=f32[7]",
      "8 | 2 | 6 | 12 | 0.5 0.75 0.5 1 0.5 2 2", "5" },
};
/* clang-format on */

static void check_answer(const struct answer *answer)
{
    struct subject subject;
    subject_open(&subject, answer->op, answer->params, 1);
    const char *text = answer->sources;
    for (int i = 0; i < GGSCOPE_MAX_SRC && *text; i++) {
        if (!subject.node.src[i].type[0])
            continue;
        struct ggscope_tensor source = subject_source(&subject, i);
        text = set_from_text(&source, text);
    }
    subject_compute(&subject);

    char *rest = (char *)answer->result;
    for (int64_t i = 0; i < ggscope_tensor_elements(&subject.output); i++) {
        double expected = strtod(rest, &rest);
        double actual = get_flat(&subject.output, i);
        if (actual != expected && !(fabs(actual - expected) < 2e-6 * fmax(1, fabs(actual))))
            fail_msg("%s(%s): element %d is %.7g, not %.7g", answer->op, answer->params, (int)i, actual, expected);
    }
    assert_string_equal(rest, "");
    assert_int_equal(subject_judge(&subject, 0).judgement, GGSCOPE_JUDGED_PASS);

    set_flat(&subject.output, 0, fmin(fabs(get_flat(&subject.output, 0)), 1000) * 2 + 1);
    if (subject_judge(&subject, 0).judgement != GGSCOPE_JUDGED_WRONG)
        fail_msg("%s(%s): a wrong first element passed", answer->op, answer->params);
    subject_close(&subject);
}

static void known_answers_are_given_and_wrong_ones_refused(void **state)
{
    (void)state;
    for (size_t i = 0; i < GGSCOPE_COUNT(answers); i++)
        check_answer(&answers[i]);
}

static void mutate(struct ggscope_node *node, uint64_t *random)
{
    uint64_t choice = ggscope_random(random) % 8;
    int64_t value = (int64_t)(ggscope_random(random) % 5);
    if (choice < 2) {
        int32_t *param = &node->params[ggscope_random(random) % 12];
        *param = choice ? (int32_t)value - 1 : -*param;
        return;
    }
    struct ggscope_layout *layout = choice == 2 ? &node->dst : &node->src[ggscope_random(random) % (choice * 2 - 4)];
    layout->ne[ggscope_random(random) % 4] = value;
    if (layout->type[0])
        ggscope_layout_packed_strides(layout, layout->nb);
}

/* ggml's builders check little, so shapes and parameters that fit no definition must end in a verdict too. */
static void nodes_that_make_no_sense_are_survived(void **state)
{
    (void)state;
    uint64_t random = 1;
    int refused = 0;
    for (size_t i = 0; i < MUTATIONS * GGSCOPE_COUNT(answers); i++) {
        struct subject subject;
        struct ggscope_node node = parse_node(answers[i / MUTATIONS].op, answers[i / MUTATIONS].params);
        for (size_t changes = 0; changes <= i % 3; changes++)
            mutate(&node, &random);
        subject_open_node(&subject, &node, i);
        refused += subject_judge(&subject, i % 2).judgement == GGSCOPE_JUDGED_NO_REFERENCE;
        subject_close(&subject);
    }
    assert_true(refused > 1000);
}

static void check_names(const struct ggscope_node *node, const char *names)
{
    char name[32];
    for (int used = 0; names && sscanf(names, "%31s%n", name, &used) == 1; names += used)
        if (ggscope_node_param_index(node, name) < 0)
            fail_msg("%s has no parameter %s", node->op, name);
}

static void every_definition_has_an_answer_a_tolerance_and_real_parameters(void **state)
{
    (void)state;
    const struct ggscope_definition *definition;
    for (size_t i = 0; (definition = ggscope_reference_definition(i)); i++) {
        struct ggscope_node node = { 0 };
        snprintf(node.op, sizeof node.op, "%s", definition->name);
        check_names(&node, definition->integers);
        check_names(&node, definition->reals);
        if (definition->tolerance == GGSCOPE_TOLERANCE_DEFAULT)
            fail_msg("%s has no tolerance of its own", node.op);

        size_t answer = 0;
        while (answer < GGSCOPE_COUNT(answers) && strcmp(answers[answer].op, node.op) != 0)
            answer++;
        if (answer == GGSCOPE_COUNT(answers))
            fail_msg("%s has no known answer", node.op);
    }
}

/* The manual has a row with each of the class's rules, and that row names the op. */
static void check_listed(const char *manual, const char *op, enum ggscope_tolerance_class kind)
{
    static const char *const operands[] = { "any", "quantised", "bf16" };
    const struct ggscope_tolerance_rule *rule = ggscope_tolerance_rules(kind);
    do {
        char figures[256];
        char word[64];
        snprintf(figures, sizeof figures, "| %s | %g | %g | %g | %s |", operands[rule->operands], rule->base,
                 rule->growth, rule->roundings, rule->reason);
        snprintf(word, sizeof word, " %s ", op);
        const char *end = strstr(manual, figures);
        const char *start = end ? memrchr(manual, '\n', (size_t)(end - manual)) : NULL;
        if (!start || !memmem(start, (size_t)(end - start), word, strlen(word)))
            fail_msg("docs/reference.md lacks the row\n| %s %s", op, figures);
    } while (rule++->operands != GGSCOPE_ANY_OPERANDS);
}

static void the_manual_lists_every_tolerance(void **state)
{
    (void)state;
    static char manual[32768];
    FILE *file = fopen(SOURCE_DIR "/docs/reference.md", "r");
    assert_non_null(file);
    assert_in_range(fread(manual, 1, sizeof manual - 1, file), 1, sizeof manual - 2);
    fclose(file);

    const struct ggscope_definition *definition;
    for (size_t i = 0; (definition = ggscope_reference_definition(i)); i++)
        check_listed(manual, definition->name, definition->tolerance);
    check_listed(manual, "the rest", GGSCOPE_TOLERANCE_DEFAULT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_answers_are_given_and_wrong_ones_refused),
        cmocka_unit_test(every_definition_has_an_answer_a_tolerance_and_real_parameters),
        cmocka_unit_test(nodes_that_make_no_sense_are_survived),
        cmocka_unit_test(the_manual_lists_every_tolerance),
    };
    return HARNESS_RUN(tests);
}
