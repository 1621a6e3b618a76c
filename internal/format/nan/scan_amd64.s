//go:build !purego

#include "textflag.h"

// func scanAVX2(data *byte, n int, magnitude, bias uint64) uint64
TEXT ·scanAVX2(SB), NOSPLIT, $0-40
	MOVQ         data+0(FP), SI
	MOVQ         n+8(FP), CX
	VPBROADCASTQ magnitude+16(FP), Y0
	VPBROADCASTQ bias+24(FP), Y1
	VPXOR        Y2, Y2, Y2

loop:
	VPAND  (SI), Y0, Y3
	VPAND  32(SI), Y0, Y4
	VPAND  64(SI), Y0, Y5
	VPAND  96(SI), Y0, Y6
	VPADDQ Y1, Y3, Y3
	VPADDQ Y1, Y4, Y4
	VPADDQ Y1, Y5, Y5
	VPADDQ Y1, Y6, Y6
	VPOR   Y4, Y3, Y3
	VPOR   Y6, Y5, Y5
	VPOR   Y5, Y3, Y3
	VPOR   Y3, Y2, Y2
	ADDQ   $128, SI
	SUBQ   $128, CX
	JNZ    loop

	// Fold the four words into one.
	VEXTRACTI128 $1, Y2, X3
	VPOR         X3, X2, X2
	VPSRLDQ      $8, X2, X3
	VPOR         X3, X2, X2
	VMOVQ        X2, ret+32(FP)
	VZEROUPPER
	RET
