// The operation codes of elementwise programs. kernels/operations.py has the same names in lower case.
const uint OP_ADD = 1;
const uint OP_SUB = 2;
const uint OP_MUL = 3;
const uint OP_DIV = 4;
const uint OP_MOD = 5;
const uint OP_FMOD = 6;
const uint OP_POW = 7;
const uint OP_MIN = 8;
const uint OP_MAX = 9;
const uint OP_NEG = 10;
const uint OP_ABS = 11;
const uint OP_SIGN = 12;
const uint OP_RELU = 13;
const uint OP_CLIP = 14;
const uint OP_EQ = 15;
const uint OP_NE = 16;
const uint OP_LT = 17;
const uint OP_LE = 18;
const uint OP_GT = 19;
const uint OP_GE = 20;
const uint OP_AND = 21;
const uint OP_OR = 22;
const uint OP_NOT = 23;
const uint OP_WHERE = 24;
const uint OP_BIT_AND = 25;
const uint OP_BIT_OR = 26;
const uint OP_BIT_XOR = 27;
const uint OP_BIT_NOT = 28;
const uint OP_SHIFT_LEFT = 29;
const uint OP_SHIFT_RIGHT = 30;
const uint OP_HASH = 31;
const uint OP_FLOOR = 32;
const uint OP_CEIL = 33;
const uint OP_ROUND = 34;
const uint OP_SQRT = 35;
const uint OP_IS_NAN = 36;
const uint OP_ROUND_TO_HALF = 37;
const uint OP_EXP = 38;
const uint OP_EXPM1 = 39;
const uint OP_LOG = 40;
const uint OP_LOG1P = 41;
const uint OP_SIN = 42;
const uint OP_COS = 43;
const uint OP_ATAN = 44;
const uint OP_TANH = 45;
const uint OP_ERF = 46;
const uint OP_SIGMOID = 47;
const uint OP_SOFTPLUS = 48;
const uint OP_GELU = 49;
const uint OP_GELU_TANH = 50;
const uint OP_SWISH = 51;
const uint OP_LEAKY_RELU = 52;
const uint OP_HARD_SIGMOID = 53;
const uint OP_HARD_SWISH = 54;
const uint OP_ROUND_TO_BFLOAT = 55;

// The cases that read the same for every kind of number. Without `precise`, a driver simplifies across the
// operations of a program: x - x becomes 0 even for inf, and (x + y) - y becomes x.
#define SHARED_OPERATIONS \
    case OP_ADD: { precise Number sum = a + b; return sum; } \
    case OP_SUB: { precise Number difference = a - b; return difference; } \
    case OP_MUL: { precise Number product = a * b; return product; } \
    case OP_NEG: return -a; \
    case OP_EQ: return Number(a == b); \
    case OP_NE: return Number(!(a == b)); \
    case OP_LT: return Number(less(a, b)); \
    case OP_LE: return Number(less(a, b) || a == b); \
    case OP_GT: return Number(less(b, a)); \
    case OP_GE: return Number(less(b, a) || a == b); \
    case OP_AND: return Number(a != 0 && b != 0); \
    case OP_OR: return Number(a != 0 || b != 0); \
    case OP_NOT: return Number(a == 0); \
    case OP_WHERE: return a != 0 ? b : c; \
    case OP_RELU: return less(a, 0) ? Number(0) : a; \
    case OP_SIGN: return less(a, 0) ? Number(-1) : less(0, a) ? Number(1) : a;
