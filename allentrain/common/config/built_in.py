"""Where each built-in name is registered, so that a config loads only the modules that it uses.

For each base class, the modules under `allentrain` and the names that they register.
"""

BUILT_IN: dict[str, dict[str, str]] = {
    "Activation": {
        "nn.activations": (
            "elu gelu gelu_fast gelu_new hardtanh leaky_relu linear log_sigmoid mish prelu relu relu6 selu "
            "sigmoid softplus softshrink softsign swish tanh tanhshrink threshold"
        ),
    },
    "Attention": {
        "modules.attention": "additive bilinear cosine dot_product linear scaled_dot_product",
    },
    "Backbone": {
        "modules.backbones": "encoder pretrained_transformer",
    },
    "BatchSampler": {
        "data.samplers": "bucket max_tokens_sampler",
    },
    "BeamSearch": {
        "nn.beam_search.search": "beam_search",
    },
    "CheckpointWrapper": {
        "nn.checkpoint": "torch",
    },
    "Checkpointer": {
        "training.checkpoints.checkpointer": "default",
    },
    "Constraint": {
        "nn.beam_search.constraints": "repeated-ngram-blocking",
    },
    "DataLoader": {
        "data.data_loaders.dataset_loaders": "simple",
        "data.data_loaders.default_loader": "multiprocess",
        "data.data_loaders.few_shot": "episodes tasks",
        "data.multitask.loader": "multitask",
        "tasks.retrieval.loader": "retrieval",
    },
    "DatasetReader": {
        "data.dataset_readers.domains": "two_domains",
        "data.dataset_readers.interleaving": "interleaving",
        "data.dataset_readers.many_files": "sharded",
        "data.dataset_readers.unlabelled": "plain_text",
        "data.multitask.readers": "multitask multitask_shim",
        "tasks.classification.readers": "csv parquet text_classification_json",
        "tasks.classification.sst_reader": "sst_tokens",
        "tasks.language_modeling.readers": "language_modeling",
        "tasks.pairs.readers": "snli",
        "tasks.parsing.readers": "universal_dependencies",
        "tasks.question_answering.readers": "transformer_squad",
        "tasks.retrieval.readers": "retrieval_csv retrieval_json",
        "tasks.seq2seq.readers": "seq2seq",
        "tasks.tagging.conll_readers": "conll conll2000 conll2003 tagging",
        "tasks.tagging.joint_readers": "conll_columns snips",
        "tasks.tagging.readers": "sequence_tagging",
        "tasks.vector_generation.readers": "vectors",
    },
    "DdpAccelerator": {
        "distributed.accelerator": "torch",
    },
    "Engine": {
        "training.engines.ddp": "ddp",
        "training.engines.deepspeed": "deepspeed",
        "training.engines.engine": "single",
        "training.engines.fsdp": "fsdp",
    },
    "Evaluator": {
        "evaluation.evaluator": "simple",
    },
    "FinalSequenceScorer": {
        "nn.beam_search.scorers": "length-normalized-sequence-log-prob sequence-log-prob",
    },
    "Head": {
        "tasks.classification.head": "classifier",
        "tasks.tagging.heads": "crf_tagger tagger",
    },
    "Initializer": {
        "nn.initializers": (
            "block_orthogonal constant dirac eye kaiming_normal kaiming_uniform lstm_hidden_bias normal "
            "orthogonal pretrained sparse uniform uniform_unit_scaling xavier_normal xavier_uniform zero"
        ),
    },
    "LearningRateScheduler": {
        "training.learning_rate_schedulers.combined": "combined",
        "training.learning_rate_schedulers.per_update": (
            "constant constant_with_warmup cosine_hard_restarts_with_warmup cosine_with_warmup linear_with_warmup "
            "noam polynomial_decay"
        ),
        "training.learning_rate_schedulers.per_validation": "cosine exponential multi_step reduce_on_plateau step",
        "training.learning_rate_schedulers.slanted_triangular": "slanted_triangular",
    },
    "MatrixAttention": {
        "modules.matrix_attention": "bilinear cosine dot_product linear scaled_dot_product",
    },
    "Metric": {
        "metrics.accuracy": "boolean_accuracy categorical_accuracy sequence_accuracy unigram_recall",
        "metrics.average": "average entropy",
        "metrics.fbeta": "f1 f1_multi_label fbeta fbeta_multi_label fbeta_verbose",
        "metrics.generation": "bleu perplexity rouge",
        "metrics.regression": "auc covariance mean_absolute_error pearson_correlation spearman_correlation",
        "tasks.parsing.metrics": "attachment_scores",
        "tasks.question_answering.metrics": "squad",
        "tasks.retrieval.metrics": "ranking",
        "tasks.tagging.metrics": "span_f1",
        "tasks.vector_generation.metrics": "moments",
    },
    "Model": {
        "archives.further_training": "from_archive",
        "models.adversarial": "domain_adversarial",
        "models.multitask": "multitask",
        "tasks.classification.basic_classifier": "basic_classifier",
        "tasks.classification.multi_label_classifier": "multi_label_classifier",
        "tasks.classification.regressor": "regressor",
        "tasks.language_modeling.models": "language_model pretrained_language_model",
        "tasks.pairs.models": "decomposable_attention esim",
        "tasks.parsing.models": "biaffine_parser",
        "tasks.question_answering.models": "transformer_qa",
        "tasks.retrieval.models": "bi_encoder",
        "tasks.seq2seq.simple_seq2seq": "simple_seq2seq",
        "tasks.seq2seq.transformer_seq2seq": "transformer_seq2seq",
        "tasks.tagging.meta_tagger": "meta_tagger",
        "tasks.tagging.models": "crf_tagger simple_tagger",
        "tasks.vector_generation.models": "vector_gan",
    },
    "MomentumScheduler": {
        "training.momentum_schedulers": "inverted_triangular",
    },
    "MovingAverage": {
        "training.moving_average": "exponential",
    },
    "MultiTaskEpochSampler": {
        "data.multitask.samplers": "proportional temperature uniform weighted",
    },
    "MultiTaskScheduler": {
        "data.multitask.schedulers": "homogeneous_roundrobin homogeneous_shuffled roundrobin",
    },
    "Optimizer": {
        "training.optimizers.composite": "dense_sparse_adam multi",
        "training.optimizers.huggingface": "huggingface_adafactor huggingface_adamw",
        "training.optimizers.standard": "adadelta adagrad adam adamax adamw averaged_sgd rmsprop sgd sparse_adam",
    },
    "Predictor": {
        "predictors.multitask": "multitask",
        "predictors.predictor": "default",
        "tasks.classification.predictor": "text_classifier textual_entailment",
        "tasks.language_modeling.predictor": "language_model",
        "tasks.parsing.predictor": "biaffine_dependency_parser",
        "tasks.question_answering.predictor": "transformer_qa",
        "tasks.retrieval.predictor": "retrieval",
        "tasks.seq2seq.predictor": "seq2seq",
        "tasks.tagging.predictor": "sentence_tagger",
    },
    "Regularizer": {
        "nn.regularizers": "l1 l2",
    },
    "Sampler": {
        "nn.beam_search.samplers": "deterministic gumbel multinomial top-k top-p",
    },
    "SentenceSplitter": {
        "data.tokenizers.spacy": "spacy",
    },
    "Seq2SeqEncoder": {
        "modules.seq2seq_encoders.compose": "compose",
        "modules.seq2seq_encoders.gated_cnn": "gated-cnn-encoder",
        "modules.seq2seq_encoders.recurrent": (
            "alternating_lstm augmented_lstm gru lstm rnn stacked_bidirectional_lstm"
        ),
        "modules.seq2seq_encoders.tokenwise": "feedforward pass_through",
        "modules.seq2seq_encoders.transformer": "pytorch_transformer",
    },
    "Seq2VecEncoder": {
        "modules.seq2vec_encoders.bag": "bag_of_embeddings boe",
        "modules.seq2vec_encoders.cnn": "cnn",
        "modules.seq2vec_encoders.poolers": "bert_pooler cls_pooler",
        "modules.seq2vec_encoders.recurrent": (
            "alternating_lstm augmented_lstm gru lstm rnn stacked_bidirectional_lstm"
        ),
    },
    "SpanExtractor": {
        "modules.span_extractors": "bidirectional_endpoint endpoint max_pooling self_attentive",
    },
    "Subcommand": {
        "commands.across_runs": "compare diff print-results report sweep",
        "commands.before_a_run": "check describe find-lr init schema",
        "commands.data": "build-vocab count-instances",
        "commands.evaluate": "evaluate",
        "commands.migrate": "migrate",
        "commands.predict": "predict",
        "commands.train": "fine-tune train",
    },
    "Task": {
        "data.task": "default",
        "tasks.classification.task": "classification multi_label regression",
        "tasks.language_modeling.task": "language_modeling",
        "tasks.pairs.task": "pairs",
        "tasks.parsing.task": "parsing",
        "tasks.question_answering.task": "question_answering",
        "tasks.retrieval.task": "retrieval",
        "tasks.seq2seq.task": "seq2seq",
        "tasks.tagging.task": "tagging",
        "tasks.vector_generation.task": "vector_generation",
    },
    "TextFieldEmbedder": {
        "modules.text_field_embedders": "basic",
    },
    "TokenEmbedder": {
        "modules.token_embedders.characters": "character_encoding",
        "modules.token_embedders.embedding": "embedding",
        "modules.token_embedders.plain": "bag_of_word_counts empty pass_through",
        "modules.token_embedders.pretrained": "pretrained_transformer pretrained_transformer_mismatched",
    },
    "TokenIndexer": {
        "data.token_indexers.characters": "characters",
        "data.token_indexers.pretrained": "pretrained_transformer pretrained_transformer_mismatched",
        "data.token_indexers.single_id": "single_id",
        "data.token_indexers.spacy": "spacy",
    },
    "Tokenizer": {
        "data.tokenizers.character": "character",
        "data.tokenizers.pattern": "just_spaces letters_digits whitespace words",
        "data.tokenizers.pretrained": "pretrained_transformer",
        "data.tokenizers.spacy": "spacy",
    },
    "Trainer": {
        "training.gradient_descent": "gradient_descent",
        "training.trainer": "no_op",
        "training.trainers.component_wise": "component_wise",
        "training.trainers.gan": "gan",
        "training.trainers.multitask": "multitask",
        "training.trainers.reptile": "reptile",
        "training.trainers.semi_supervised": "semi_supervised",
    },
    "TrainerCallback": {
        "training.callbacks.attention_plots": "attention_plots",
        "training.callbacks.callback": "null",
        "training.callbacks.console": "console_logger",
        "training.callbacks.epochs": "should_validate_callback track_epoch_callback",
        "training.callbacks.gradual_unfreezing": "gradual_unfreezing",
        "training.callbacks.parameter_summary": "parameter_summary",
        "training.callbacks.resources": "resources",
        "training.callbacks.step_log": "step_log",
        "training.callbacks.tensorboard": "tensorboard",
        "training.callbacks.weights_and_biases": "wandb",
    },
    "UnlabelledObjective": {
        "training.unlabelled.constraints": "constraints",
        "training.unlabelled.teachers": "mean_teacher pseudo_labels",
    },
    "Vocabulary": {
        "data.vocabulary": (
            "empty extend from_files from_instances from_pretrained_transformer "
            "from_pretrained_transformer_and_instances"
        ),
    },
}
