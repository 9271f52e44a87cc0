/* What the tracer tells `support -- PROGRAM` from inside the program. Both are of one build, and the file is gone
 * afterwards. It is a series of messages, each appended in one write: a kind's letter and then the fields, every one
 * ending in a NUL. Unused fields are empty, and numbers are decimal. A process that cannot write a message removes the
 * file, which takes neither room nor a descriptor, and that tells the reader that some are missing. */
#ifndef GGSCOPE_RECORD_ANSWERS_H
#define GGSCOPE_RECORD_ANSWERS_H

#define GGSCOPE_ENV_ANSWERS "GGSCOPE_ANSWERS" /* the file, which exists */
/* If it is not empty, devices that the program has loaded and not started are asked too. */
#define GGSCOPE_ENV_ANSWERS_ALL "GGSCOPE_ANSWERS_ALL"

#define GGSCOPE_ANSWER_FIELDS 6

enum ggscope_answer_kind {
    GGSCOPE_ANSWER_BUILD = 'B',  /* version, commit, path */
    GGSCOPE_ANSWER_DEVICE = 'D', /* name, backend, description, type, and 1 if it accepts anything */
    /* op, parameters, the name of one such tensor, how many one graph has, and 1 if that graph was only a trial */
    GGSCOPE_ANSWER_NODE = 'N',
    /* op, parameters, device. It comes before the device is asked, and one of the next three after. */
    GGSCOPE_ANSWER_QUESTION = 'Q',
    GGSCOPE_ANSWER_ACCEPTED = 'Y', /* op, parameters, device */
    GGSCOPE_ANSWER_REFUSED = 'R',  /* op, parameters, device, reason, nearest */
    GGSCOPE_ANSWER_CRASHED = 'C',  /* op, parameters, device, cause */
    GGSCOPE_ANSWER_WEIGHTS = 'W',  /* the bytes of a graph's weights in host memory, and in all */
    GGSCOPE_ANSWER_NOTE = 'T',     /* a sentence */
    /* Each of these is a process's last. */
    GGSCOPE_ANSWER_COMPUTES = 'E',
    GGSCOPE_ANSWER_IDLE = 'I',
    GGSCOPE_ANSWER_ABORTED = 'A' /* the explanation */
};

#endif
